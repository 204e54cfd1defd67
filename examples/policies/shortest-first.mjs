// A queue policy: the shortest time limit goes first, and the job that has run least is preempted first.
//   fairwarp simulate queue --preemption examples/policies/shortest-first.mjs,best-kff

const limitOf = (job) => job.timeLimitSeconds ?? Number.MAX_VALUE;

/** @type {import("fairwarp").QueuePolicyFactory} */
export default () => ({
  name: "shortest-first",
  order: (waiting) => waiting.sort((first, second) => limitOf(first) - limitOf(second)),
  victims: (candidates) => candidates.sort((first, second) => first.ranSeconds - second.ranSeconds),
});
