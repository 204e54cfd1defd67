import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { findFramesHook, framesEnvironment } from "../../src/host/frames.js";

function builtIn(prefix: string) {
  const folder = mkdtempSync(join(tmpdir(), prefix));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "lib"));
  writeFileSync(join(folder, "lib/libfairwarp-frames.so"), "");
  return findFramesHook(folder);
}

it("refuses --frames with the remedy when the hook cannot be loaded", () => {
  const environmentWith = (hook: ReturnType<typeof findFramesHook>) => () => framesEnvironment(() => undefined, hook);
  expect(environmentWith(findFramesHook("/nowhere"))).toThrow(/--frames cannot be used.*Install CMake/);
  expect(environmentWith(builtIn("with space-"))).toThrow(/space or colon/);
});

it("keeps the job's own preloads and data folders, and adds ours once", () => {
  const hook = builtIn("frames-");
  expect(hook.vulkanProblem).toMatch(/Vulkan headers/);
  const first = framesEnvironment((name) => ({ LD_PRELOAD: "libtheirs.so" })[name], hook);
  expect(first).toEqual({
    LD_PRELOAD: `${hook.library}:libtheirs.so`,
    XDG_DATA_DIRS: `${hook.dataFolder}:/usr/local/share:/usr/share`,
  });
  expect(framesEnvironment((name) => first[name], hook)).toEqual(first);
});
