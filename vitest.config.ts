import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

// Tests named *.live.test.ts start real processes. Those of whole daemons mostly wait, so two files run at once. The
// others judge shares and rates by a real clock, so each has the machine to itself.
const LIVE = "test/**/*.live.test.ts";
const WHOLE_DAEMONS = "test/{advise,chaos,pool,end-to-end,monitor}/**/*.live.test.ts";
// These drive other people's programs, and only `npm run test:clients` runs them.
const CLIENTS = "test/clients/*.client.test.ts";
const patient = { testTimeout: 120_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: "logic",
          include: ["test/**/*.test.ts"],
          exclude: [LIVE, CLIENTS],
          setupFiles: ["test/support/setup.ts"],
          // Loading the sources afresh for each file would take longer than the tests do.
          isolate: false,
          unstubEnvs: true,
          restoreMocks: true,
          maxWorkers: availableParallelism(),
          ...patient,
        },
      },
      { test: { name: "daemons", include: [WHOLE_DAEMONS], maxWorkers: 2, sequence: { groupOrder: 1 }, ...patient } },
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
        test: { name: "clients", include: [CLIENTS], fileParallelism: false, sequence: { groupOrder: 3 }, ...patient },
      },
    ],
  },
});
