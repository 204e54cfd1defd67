// A policy of your own: every busy job is slowed by the same factor, against its speed alone.
//
//   fairwarp compare games-and-compute --policies fea,examples/policies/equal-slowdown.mjs
//   fairwarp serve --policy examples/policies/equal-slowdown.mjs

/** @type {import("fairwarp").CustomPolicyFactory} */
export default function createPolicy() {
  return {
    name: "equal-slowdown",

    decide({ capacity, jobs }) {
      let speed = 1;
      for (const [resource, amount] of Object.entries(capacity)) {
        const wanted = jobs.reduce((total, job) => total + (job.wanted[resource] ?? 0), 0);
        speed = Math.min(speed, amount / wanted);
      }
      const shareOf = (job) => Object.entries(job.wanted).map(([resource, amount]) => [resource, amount * speed]);
      return new Map(jobs.map((job) => [job.id, { share: Object.fromEntries(shareOf(job)) }]));
    },
  };
}
