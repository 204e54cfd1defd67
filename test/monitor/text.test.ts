import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { stripVTControlCharacters } from "node:util";
import { gzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { topLines } from "../../src/cli/top-screen.js";
import { packagePath } from "../../src/host/install.js";
import { sumOf } from "../../src/model/statistics.js";
import { formatCommand, printable } from "../../src/model/text.js";
import { displayWidth } from "../../src/report/table.js";
import { member, virtualLab } from "../support/virtual-lab.js";

describe("top", () => {
  async function overview() {
    const { submit, pass, call } = await virtualLab({ gpus: 1, maxRunning: 2 });
    submit("hog", { name: "\x1b]0;title\x07\x1b[2J" }, member("one"));
    submit("hog", { name: "訓練する長い名前の仕事", array: "1-30" }, member("other"));
    pass(10);
    return await call("getOverview");
  }

  it("draws each user's part of a bar, and says why jobs are slow or waiting", async () => {
    const text = topLines(await overview(), { by: "user", width: 113, height: Infinity, hasColour: false }).join("\n");
    // The simulated machine measures with noise.
    expect(text).toMatch(/^CPU {4}\[a{38,41}b{38,41} {0,3}\] ( 9[7-9]|100)% busy$/m);
    expect(text).toMatch(/^GPU 0 {2}\[ {80}\] {3}0% busy$/m);
    expect(text).toMatch(/a one {2}b other/);
    expect(text).toMatch(/one +50% of 100% +- +Competes for the CPU/);
    expect(text).toMatch(/queued: Waiting for 1 running slot/);
  });

  it("fits the screen, and lets no name steer the terminal", async () => {
    const state = await overview();
    for (const [width, height] of [
      [80, 23],
      [40, 12],
      [200, 5],
    ]) {
      const lines = topLines(state, { by: "job", width, height, hasColour: true });
      expect(lines).toHaveLength(height);
      for (const line of lines) expect(displayWidth(stripVTControlCharacters(line))).toBeLessThanOrEqual(width);
      expect(lines.join("")).not.toContain("\x1b[2J");
      expect(lines.join("")).not.toContain("\x07");
    }
  });
});

it("writes a command so that a shell reads the same words back", () => {
  const words = ["a=b", "", "$HOME `id` !!", "it's", 'two  "spaces"', "~", "*", "=ls", "a\\n\n'b'\t\x1b1\u202eé"];
  const line = formatCommand(words);
  expect(printable(line)).toBe(line);
  expect(line).toMatch(/^'a=b' /);
  const echoed = execFileSync("bash", ["-c", `printf '%s\\0' ${line}`], { encoding: "utf8" });
  expect(echoed.split("\0").slice(0, -1)).toEqual(words);
});

describe("the page", () => {
  it("weighs under 150 kB gzipped", () => {
    const files = readdirSync(packagePath("dist/web"), { recursive: true, withFileTypes: true }).filter((entry) =>
      entry.isFile(),
    );
    expect(files.length).toBeGreaterThan(2);
    expect(sumOf(files, ({ parentPath, name }) => gzipSync(readFileSync(`${parentPath}/${name}`)).length)).toBeLessThan(
      150_000,
    );
  });
});
