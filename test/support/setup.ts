import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { beforeAll, beforeEach, vi } from "vitest";

// A fixed seed keeps property tests repeatable. Set TEST_SEED to explore other cases.
fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 20260101) });

// Test files share a process, so a virtual clock left running would stop the next file's timers. It is put away after
// the test's own clean-up, because Node stops running immediates once it has been asked to clear a fake one.
beforeEach(({ onTestFinished }) => onTestFinished(() => void vi.useRealTimers()));

// A simulated job gets a real scratch folder, and most tests end before the job does.
beforeAll(() => {
  const outerFolder = tmpdir();
  const ownFolder = mkdtempSync(join(outerFolder, "fairwarp-test-"));
  process.env.TMPDIR = ownFolder;
  return () => {
    process.env.TMPDIR = outerFolder;
    rmSync(ownFolder, { recursive: true, force: true });
  };
});
