// The parts of the packages that need no compiler of their own. scripts/check-packages.sh tries the packages themselves.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { copySelfContained } from "../../dist/host/self-contained.js";
import { packagePath } from "../../src/host/install.js";
import { scratchFolder } from "../support/scratch.js";
import { needPrograms } from "../support/tools.js";

test("a self-contained copy runs a job through a link, with no other Node", () => {
  const folder = scratchFolder(onTestFinished);
  copySelfContained(join(folder, "a copy"));
  mkdirSync(join(folder, "bin"));
  symlinkSync("/bin/false", join(folder, "bin/node"));
  symlinkSync("../a copy/bin/fairwarp", join(folder, "bin/fairwarp"));
  const env = { PATH: `${folder}/bin:/usr/bin:/bin`, FAIRWARP_HOME: join(folder, "home") };
  const shell = (line: string) => spawnSync("sh", ["-c", line], { cwd: folder, env, encoding: "utf8" });
  try {
    expect(shell("ulimit -Sn 777; fairwarp run -- sh -c 'ulimit -Sn; exit 3'")).toMatchObject({
      status: 3,
      stdout: "777\n",
    });
    // This loads every command, and so every library that one imports.
    expect(shell("fairwarp completions bash")).toMatchObject({ status: 0, stderr: "" });
  } finally {
    shell("fairwarp stop --cancel");
  }
});

test("groff sets a man page for every command, with its flags and no warning", (context) => {
  needPrograms(context, "groff");
  const folder = scratchFolder(onTestFinished);
  execFileSync(process.execPath, [packagePath("scripts/write-man-pages.mjs"), folder]);
  const pages = readdirSync(folder);
  expect(pages).toEqual(expect.arrayContaining(["fairwarp.1", "fairwarp-run.1", "fairwarp-simulate-queue.1"]));
  const set = (...files: string[]) =>
    spawnSync("groff", ["-man", "-ww", "-Tutf8", "-P-cbou", ...files], { cwd: folder, encoding: "utf8" });
  expect(set(...pages).stderr).toBe("");
  expect(set("fairwarp-submit.1").stdout).toContain("--gpu-memory <size>");
});

test("the check of binaries refuses one that needs a library which a host may lack", () => {
  const folder = scratchFolder(onTestFinished);
  execFileSync("cp", ["/bin/bash", folder]);
  const { status, stderr } = spawnSync("sh", [packagePath("scripts/check-binaries.sh"), folder], { encoding: "utf8" });
  expect([status, stderr]).toEqual([1, expect.stringMatching(/past GLIBC_2\.28.*needs libtinfo/s)]);
});
