import { test } from "vitest";
import { runChaos } from "./chaos.js";

const SHORT_FORM = { seed: Number(process.env.TEST_SEED ?? 1), jobs: 48, daemonKills: 6 };

test.concurrent.for(["auto", "signals"] as const)(
  "with %s, chaos breaks no promise",
  async (cpuControl, { expect }) => {
    const { violations, counts } = await runChaos({ ...SHORT_FORM, cpuControl });
    expect(violations).toEqual([]);
    expect(counts).toMatchObject({ jobs: SHORT_FORM.jobs, daemonKills: SHORT_FORM.daemonKills });
  },
);
