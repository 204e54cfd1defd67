import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { ContainerNames } from "../../src/host/outside/container-names.js";
import { DOUBLE_BUILT, DOUBLE_NEEDS, GpuDouble, gpuJob } from "../gpu-double/double.js";
import { until } from "../support/lab.js";
import { cpuCgroupOf, LoginLab, SPIN } from "../support/login-lab.js";
import { findProgram, need, needPrograms } from "../support/tools.js";

const canRun = process.getuid?.() === 0 && findProgram("busybox");
const TAG = "localhost/tiny";
let lab: LoginLab;
let double: GpuDouble | undefined;
let rootFolder: string;

/** BusyBox, and the libraries that the hook and the double's job need. */
function makeImage(): void {
  rootFolder = join(lab.root, "image");
  mkdirSync(rootFolder);
  const script = `mkdir -p bin etc tmp var/tmp proc sys dev; echo inside >etc/marker; touch etc/passwd etc/group
    cp "$(command -v busybox)" bin; for name in $(busybox --list); do [ -e "bin/$name" ] || ln -s busybox "bin/$name"; done
    cp -L --parents $(ldd "$1" | grep -o '/[^ ]*') .; tar -cf ../image.tar .`;
  execFileSync("sh", ["-ec", script, "sh", process.execPath], { cwd: rootFolder });
}

beforeAll(async () => {
  if (!canRun) return;
  lab = await LoginLab.start();
  double = DOUBLE_BUILT ? await GpuDouble.start() : undefined;
  makeImage();
  await lab.serve(["--multi-user"], { env: double?.environment });
});
beforeEach((context) => need(context, canRun, "root and busybox"));
afterAll(async () => {
  await lab?.close();
  await double?.stop();
});

describe.each(["podman", "apptainer"])("--image with %s", (runtime) => {
  // Podman would otherwise keep its state in /tmp.
  const asOwner = (env = {}) =>
    lab.as("first", {
      FAIRWARP_CONTAINER_RUNTIME: runtime,
      TMPDIR: lab.work,
      XDG_RUNTIME_DIR: lab.homeOf("first"),
      ...env,
    });
  const inImage = (...flags: string[]) => ["--image", runtime === "podman" ? TAG : rootFolder, ...flags, "--"];

  beforeAll(async () => {
    if (!canRun || runtime !== "podman" || !findProgram(runtime)) return;
    const policy = '{"default": [{"type": "insecureAcceptAnything"}]}';
    const script = `mkdir -p .config/containers; echo '${policy}' >.config/containers/policy.json; podman import ../image.tar ${TAG}`;
    await lab.ok(["run", "--", "sh", "-ec", script], asOwner());
  });
  beforeEach((context) => needPrograms(context, runtime));

  test("runs as its owner, with its folder, variables, input and exit status", async () => {
    const line = `cat /etc/marker - >made-by-${runtime}; echo "$GREETING|$0|$FAIRWARP_JOB_ID"; echo 3 >"$FAIRWARP_PROGRESS"; exit 7`;
    const options = { ...asOwner({ GREETING: "a 'b'" }), input: "typed\n" };
    const result = await lab.cli(["run", ...inImage("--gpus", "0"), "sh", "-c", line, "x y"], options);
    expect(result).toMatchObject({ status: 7, stdout: expect.stringMatching(/^a 'b'\|x y\|\w+-\d+\n$/) });
    const made = join(lab.homeOf("first"), `made-by-${runtime}`);
    expect([readFileSync(made, "utf8"), statSync(made).uid]).toEqual(["inside\ntyped\n", lab.uids.first]);
  });

  test("is limited, measured and ended like any job", async () => {
    const line = `touch began-${runtime}; setsid sleep 600 & ${SPIN}`;
    const id = await lab.ok(
      ["submit", ...inImage("--gpus", "0", "--max-cpus", "0.3", "--grace", "60"), "sh", "-c", line],
      asOwner(),
    );
    await until(() => statSync(join(lab.homeOf("first"), `began-${runtime}`), { throwIfNoEntry: false }), 60_000);
    const { pid, usage } = await lab.job(id);
    expect(new Set(lab.pidsOf("first").map(cpuCgroupOf))).toEqual(new Set([cpuCgroupOf(pid!)]));
    await until(async () => (await lab.job(id)).usage.cpuSeconds > usage.cpuSeconds + 0.3);
    const beganMs = performance.now();
    expect(await lab.ok(["cancel", id])).toBe(`${id} cancelled`);
    expect(performance.now() - beganMs).toBeLessThan(30_000);
    expect(lab.pidsOf("first")).toEqual([]);
  });

  test("has the hook and its channel inside", async (context) => {
    need(context, double, DOUBLE_NEEDS);
    // The double's state stands in for the device, and lies where both runtimes bind it.
    const id = await lab.ok(
      [
        "submit",
        ...inImage("--gpus", "1", "--chdir", "/tmp"),
        "sh",
        "-c",
        lab.onDouble(double!, runtime, gpuJob({ units: 200 })),
      ],
      asOwner(),
    );
    const { exitCode, gpu, usage } = await lab.ended(id);
    expect({ exitCode, meter: gpu?.meter }, await lab.ok(["logs", id])).toEqual({ exitCode: 0, meter: "metered" });
    expect(usage.gpuSeconds).toBeGreaterThan(0.1);
  });
});

test("with no runtime, the job says what to install", async () => {
  const { status, stderr } = await lab.cli(
    ["run", "--image", "x.sif", "--export", "PATH=/nowhere", "--", "true"],
    lab.as("first"),
  );
  expect([status, stderr]).toEqual([127, expect.stringContaining("apptainer")]);
  expect((await lab.cli(["run", "--image=--privileged", "--", "true"], lab.as("first"))).status).toBe(2);
});

test("a Docker container gets its name from Docker's own client", async (context) => {
  if (!findProgram("docker")) context.skip("needs docker on PATH");
  const id = "c0ffee".repeat(11).slice(0, 64);
  // No engine runs here, so this answers in its place.
  const engine = createServer(({ url }, response) => {
    response.setHeader("content-type", "application/json").end(url!.includes(id) ? '{"Name": "/jupyter-first"}' : "{}");
  }).listen(join(lab.root, "engine.sock"));
  onTestFinished(() => void engine.close());
  await once(engine, "listening");
  vi.stubEnv("DOCKER_HOST", `unix://${engine.address()}`);
  const names = new ContainerNames(() => `0::/system.slice/docker-${id}.scope\n`);
  expect(names.nameOf(names.idOf(1)!)).toBe("c0ffeec0ffee");
  await until(() => names.nameOf(id) === "jupyter-first");
});
