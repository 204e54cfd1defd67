import { test } from "vitest";
import { need } from "../../support/tools.js";
import { Rig, type RigKind } from "./rig.js";

export const PATIENCE = { timeout: 10_000, interval: 10 };

/** A `test` whose cases each get a rig of their own. */
export function testWith(kind: RigKind) {
  return test.extend<{ rig: Rig }>({
    rig: async ({ skip }, use) => {
      const rig = new Rig(kind);
      try {
        need({ skip }, kind !== "cgroup" || rig.processes.mechanism !== "signals", "the right to make cgroups");
        await use(rig);
      } finally {
        await rig.dispose();
      }
    },
  });
}
