import { defineConfig } from "vitest/config";

// Tests named *.live.test.ts start real processes and watch a real clock, so they run alone, after the rest.
export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: "logic",
          include: ["test/**/*.test.ts"],
          exclude: ["test/**/*.live.test.ts"],
          setupFiles: ["test/support/seed.ts"],
          testTimeout: 60_000,
        },
      },
      {
        test: {
          name: "live",
          include: ["test/**/*.live.test.ts"],
          fileParallelism: false,
          sequence: { groupOrder: 1 },
          testTimeout: 90_000,
          hookTimeout: 90_000,
        },
      },
    ],
  },
});
