// A packing policy: a pod goes to the node that has least GPU idle.
//   fairwarp simulate packing --policy examples/policies/least-idle-gpu.mjs,fairwarp

/** @type {import("fairwarp").PackingPolicyFactory} */
export default () => ({
  name: "least-idle-gpu",
  cost: (_pod, node) => node.gpuMilli.reduce((total, idle) => total + idle, 0),
});
