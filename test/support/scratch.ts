import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";

/** A folder that lasts as long as the file's tests. Give `onTestFinished` for one that lasts a single test. */
export function scratchFolder(whenDone: (remove: () => void) => void = afterAll): string {
  const folder = mkdtempSync(join(tmpdir(), "fairwarp-test-"));
  whenDone(() => rmSync(folder, { recursive: true }));
  return folder;
}
