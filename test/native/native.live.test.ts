import { execFileSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { packagePath } from "../../src/host/install.js";
import { need } from "../support/tools.js";

const PROGRAM = packagePath("build-hooks/bin/native-tests");
const names = existsSync(PROGRAM) ? execFileSync(PROGRAM, ["--list"], { encoding: "utf8" }).trim().split("\n") : [];

test("the native tests are built", (context) => {
  need(context, existsSync(PROGRAM), "CMake");
  expect(names).toContain("SharesHoldWhateverTheKernelLength");
});

test.each(names)("%s", (name) => {
  const { status, stderr } = spawnSync(PROGRAM, [name], { encoding: "utf8", timeout: 60_000 });
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
});
