import { spawn } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeEach, describe, expect, it } from "vitest";
import { findFramesHook } from "../../src/host/frames.js";
import { packagePath } from "../../src/host/install.js";
import { openHooks } from "../../src/host/job-hooks.js";
import { DOUBLE_BUILT, DOUBLE_NEEDS } from "../gpu-double/double.js";
import { GpuLab } from "../gpu-double/gpu-lab.js";
import { finish } from "../support/lab.js";
import { need, needPrograms } from "../support/tools.js";
import { startXServer, type XServer } from "../support/x-server.js";

const CLIENT = packagePath("build-hooks/test-frames/frame-client");
const PLUGIN = packagePath("build-hooks/test-frames/libframe-client-plugin.so");
const VKCUBE = ["vkcube", "--width", "64", "--height", "64", "--c"];

let server: XServer | undefined;
beforeEach(async (context) => {
  need(context, existsSync(CLIENT) && !findFramesHook().vulkanProblem, "the GLX, EGL and Vulkan headers");
  needPrograms(context, "Xvfb", "vkcube", "python3");
  server ??= await startXServer();
});
afterAll(() => server?.stop());

/** Runs a command as a --frames job would be run, and returns what its channel counted. */
async function hooked([program, ...words]: string[]) {
  const runDirectory = mkdtempSync(join(tmpdir(), "frames-"));
  const hooks = openHooks({ events: { overGpuMemory() {} } });
  try {
    const request = { id: "1", runDirectory, owner: null, gpuUuids: [], gpuMemoryBytes: null, profiling: false };
    const variables = hooks.prepare({ ...request, frames: true }, (name) => process.env[name]);
    const finished = await finish(
      spawn(program!, words, { env: { ...process.env, ...server!.environment, ...variables } }),
    );
    return { ...finished, ...hooks.release("1") };
  } finally {
    hooks.close();
    rmSync(runDirectory, { recursive: true });
  }
}

const python = (code: string) => ["python3", "-c", `from ctypes import *\n${code}`, PLUGIN];

describe.each(["glx", "egl"])("%s", (api) => {
  it.each(["linked", "lookup", "dlsym"])("counts each frame once by the %s route", async (route) => {
    expect(await hooked([CLIENT, api, route, "17"])).toMatchObject({ status: 0, units: 17, unitKind: "frames" });
  });

  it("counts the frames of a plug-in that brings OpenGL with it", async () => {
    const code = `import sys; sys.exit(CDLL(sys.argv[1]).Present(b"${api}", b"linked", 17))`;
    expect(await hooked(python(code))).toMatchObject({ status: 0, units: 17 });
  });
});

it("counts each frame of a Vulkan program once", async () => {
  expect(await hooked([...VKCUBE, "17"])).toMatchObject({ status: 0, units: 17, unitKind: "frames" });
});

it("leaves dlsym its caller's scope, and claims no OpenGL that is not loaded", async () => {
  const code = `import sys; print(hasattr(CDLL(None), "eglSwapBuffers"), CDLL(sys.argv[1]).FindsItself())`;
  expect(await hooked(python(code))).toMatchObject({ stdout: "False 1\n", stderr: "", unitKind: null });
});

it("charges frames to the job's GPU, and to none if it has none", async (context) => {
  need(context, DOUBLE_BUILT, DOUBLE_NEEDS);
  const gpuLab = await GpuLab.start();
  try {
    const settings = { frames: true, environment: { PATH: process.env.PATH!, ...server!.environment } };
    const run = async (command: string[], gpus: number) =>
      gpuLab.lab.ended(await gpuLab.lab.submit("", { ...settings, command, gpus }));
    for (const command of [
      [CLIENT, "glx", "linked", "200"],
      [...VKCUBE, "40"],
    ]) {
      const { exitCode, usage, runSeconds } = await run(command, 1);
      expect(exitCode).toBe(0);
      expect(usage.gpuSeconds).toBeGreaterThan(0);
      expect(usage.gpuSeconds).toBeLessThan(runSeconds);
    }
    expect((await run([...VKCUBE, "10"], 0)).usage.gpuSeconds).toBe(0);
  } finally {
    await gpuLab.close();
  }
});
