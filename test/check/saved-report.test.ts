import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { archiveResults } from "../../src/check/archive.js";
import { readSavedReport } from "../../src/check/saved-report.js";
import { packagePath } from "../../src/host/install.js";
import { scratchFolder } from "../support/scratch.js";

const FORMAT_1 = packagePath("test/fixtures/gpu-check-format-1.json");
const written = JSON.parse(readFileSync(FORMAT_1, "utf8"));
const [traces, folder] = [scratchFolder(), scratchFolder()];

test("results of format 1 open whole, alone or in their archive", () => {
  const archive = join(folder, "results.tar.gz");
  archiveResults(written, traces, archive);
  const migrated = { ...written, format: 2, windowSeconds: null };
  expect([readSavedReport(FORMAT_1), readSavedReport(archive)]).toEqual([migrated, migrated]);
});

test("a later format is refused by name", () => {
  const path = join(folder, "results.json");
  writeFileSync(path, JSON.stringify({ ...written, format: 3 }));
  expect(() => readSavedReport(path)).toThrow("A later format needs a later Fairwarp");
});
