import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

// Tests named *.live.test.ts start real processes. Those of whole daemons mostly wait, so two files run at once. The
// others judge shares and rates by a real clock, so each has the machine to itself.
const LIVE = "test/**/*.live.test.ts";
const WHOLE_DAEMONS = "test/{advise,chaos,pool,end-to-end,monitor}/**/*.live.test.ts";
// These drive other people's programs, a browser and etcd among them, and only `npm run test:clients` runs them.
const CLIENTS = ["test/clients/*.client.test.ts", "test/{pool,monitor}/*.live.test.ts"];
const TIMED_CLIENTS = "test/clients/logins.client.test.ts";
// These take too long for CI, and only `npm run test:long` runs them.
const LONG = "test/long/*.long.test.ts";
const patient = { testTimeout: 120_000, hookTimeout: 120_000 };

/** Each of these would keep one core busy long after the rest of its project had ended, so they start first. */
const LONGEST = /queue\/seeded|chaos\/chaos\.live|monitor\/page\.live|clients\/(slurm|invisible)/;

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const isLongest = (file: TestSpecification): number => Number(LONGEST.test(file.moduleId));
    const groupOf = (file: TestSpecification): number => file.project.config.sequence.groupOrder;
    return (await super.sort(files)).sort((a, b) => groupOf(a) - groupOf(b) || isLongest(b) - isLongest(a));
  }
}

export default defineConfig({
  test: {
    sequence: { sequencer: LongestFirst },
    projects: [
      {
        test: {
          name: "logic",
          include: ["test/**/*.test.ts"],
          exclude: [LIVE, LONG, ...CLIENTS],
          setupFiles: ["test/support/setup.ts"],
          // Loading the sources afresh for each file would take longer than the tests do.
          isolate: false,
          unstubEnvs: true,
          restoreMocks: true,
          maxWorkers: availableParallelism(),
          ...patient,
        },
      },
      {
        test: {
          name: "daemons",
          include: [WHOLE_DAEMONS],
          exclude: CLIENTS,
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
          ...patient,
        },
      },
      {
        test: {
          name: "timed",
          include: [LIVE],
          exclude: [WHOLE_DAEMONS],
          fileParallelism: false,
          sequence: { groupOrder: 2 },
          ...patient,
        },
      },
      {
        test: {
          name: "clients",
          include: CLIENTS,
          exclude: [TIMED_CLIENTS],
          maxWorkers: 2,
          sequence: { groupOrder: 3 },
          ...patient,
        },
      },
      {
        test: {
          name: "clients-timed",
          include: [TIMED_CLIENTS],
          fileParallelism: false,
          sequence: { groupOrder: 4 },
          ...patient,
        },
      },
      { test: { name: "long", include: [LONG], fileParallelism: false, sequence: { groupOrder: 5 }, ...patient } },
    ],
  },
});
