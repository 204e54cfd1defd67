import { spawn, spawnSync } from "node:child_process";
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, describe, expect, type TestContext, test } from "vitest";
import { type JobRequest, jobPath } from "../../src/model/job.js";
import { cliForOtherUsers } from "../support/installed-copy.js";
import { finish, Lab, type LabOptions, until } from "../support/lab.js";
import { need, needPrograms, needPythonLibrary, TEST_PYTHON } from "../support/tools.js";
import { buildWithoutPtrace } from "../support/without-ptrace.js";
import { DATA_LOADER, PROGRAMS, type Program, prepareFiles } from "./unmodified-programs.js";

interface Outcome {
  status: number | null;
  output: string;
}

/** Several steps of the control loop, so that each program is held back in the middle of its work. */
const WORK_MS = 700;
const PATIENCE_SECONDS = 90;
const isRoot = process.getuid!() === 0;
/** No account has this id, so whatever runs under it is the test's own. */
const THROWAWAY = { uid: 61_015, gid: 61_015 };
const folder = mkdtempSync(join(tmpdir(), "fairwarp-invisible-"));
chmodSync(folder, 0o755);
afterAll(() => rmSync(folder, { recursive: true, force: true }));

function placeToRun(): { cwd: string; environment: Record<string, string> } {
  const cwd = mkdtempSync(join(folder, "run-"));
  chmodSync(cwd, 0o777);
  return { cwd, environment: { PATH: process.env.PATH!, HOME: cwd, SHELL: "/bin/sh", TERM: "xterm" } };
}

async function forEachProgram(run: (program: Program) => Promise<Outcome>): Promise<Record<string, Outcome>> {
  const entries = Object.entries(PROGRAMS).map(async ([name, program]) => [name, await run(program)] as const);
  return Object.fromEntries(await Promise.all(entries));
}

async function runBare({ line }: Program): Promise<Outcome> {
  const { cwd, environment } = placeToRun();
  writeFileSync(join(cwd, "enough"), "");
  const child = spawn("sh", ["-c", `exec >output 2>&1 </dev/null; ${line}`], { cwd, env: environment, detached: true });
  return { status: (await finish(child)).status, output: readFileSync(join(cwd, "output"), "utf8") };
}

let bare: Promise<[programs: Record<string, Outcome>, dataLoader: Outcome]> | undefined;

function bareOutcomes(context: Pick<TestContext, "skip">) {
  if (bare) return bare;
  needPrograms(context, "cc", "javac", ...Object.values(PROGRAMS).map(({ tool }) => tool));
  needPythonLibrary(context, "torch");
  prepareFiles(folder);
  bare = Promise.all([forEachProgram(runBare), runBare(DATA_LOADER)]);
  return bare;
}

/** Runs a program as a job, and keeps it at its work until `meanwhile` has finished with it. */
async function runAsJob(
  lab: Lab,
  { line }: Program,
  settings: Partial<JobRequest>,
  meanwhile: (id: string) => Promise<unknown>,
): Promise<Outcome> {
  const place = placeToRun();
  // The time limit ends a program that has been left stopped.
  const limit = { timeLimitSeconds: PATIENCE_SECONDS, graceSeconds: 0 };
  const id = await lab.submit(line, { ...place, ...limit, output: "output", ...settings });
  const ended = lab.ended(id);
  const working = until(() => existsSync(join(place.cwd, "working")), 2000 * PATIENCE_SECONDS);
  await Promise.race([ended, working.then(() => meanwhile(id))]);
  writeFileSync(join(place.cwd, "enough"), "");
  return { status: (await ended).exitCode, output: readFileSync(join(place.cwd, "output"), "utf8") };
}

async function pauseTwice(lab: Lab, id: string): Promise<void> {
  for (const verb of ["pause", "resume", "pause", "resume"]) {
    await lab.api.call("POST", jobPath(id, verb));
    await sleep(100);
  }
}

test("the programs do their work when run bare", async (context) => {
  const [outcomes, ofLoader] = await bareOutcomes(context);
  expect(ofLoader).toEqual({ status: 0, output: "every epoch sums to {499500}\n" });
  expect(Object.keys(outcomes).length).toBeGreaterThanOrEqual(15);
  for (const [name, { output }] of Object.entries(outcomes)) expect(output, name).toContain("1000000 rounds give");
});

interface Setting {
  mechanism: "cgroup" | "signals";
  user: "root" | "an unprivileged user";
  ptrace: "allowed" | "forbidden";
}

let sharedCli: string | undefined;

/** Runs `action` with a daemon that is set up in this way. */
async function withDaemon(context: TestContext, setting: Setting, action: (lab: Lab) => Promise<void>): Promise<void> {
  const { mechanism, user, ptrace } = setting;
  const handsOver = user !== "root" && isRoot;
  need(context, isRoot || user !== "root", "root");

  const lab = new Lab();
  if (handsOver) sharedCli ??= cliForOtherUsers(folder);
  const options: LabOptions = handsOver ? { ...THROWAWAY, cli: sharedCli } : {};
  if (ptrace === "forbidden") options.through = [buildWithoutPtrace(lab.root)];
  try {
    await action(await lab.serve(["--cpu-control", mechanism, "--max-running", "64"], options));
  } finally {
    await lab.close();
  }
}

describe.each<Setting>([
  { mechanism: "cgroup", user: "root", ptrace: "allowed" },
  { mechanism: "signals", user: "an unprivileged user", ptrace: "allowed" },
  { mechanism: "signals", user: "an unprivileged user", ptrace: "forbidden" },
])("with $mechanism, as $user, with ptrace $ptrace", (setting) => {
  test("programs behave as they do bare: under a ceiling, under contention and through pauses", async (context) => {
    const [expected, expectedOfLoader] = await bareOutcomes(context);
    await withDaemon(context, setting, async (lab) => {
      const runAll = (settings: (program: Program) => Partial<JobRequest>, meanwhile: (id: string) => Promise<void>) =>
        forEachProgram((program) => runAsJob(lab, program, settings(program), meanwhile));
      const [unlimited, keepWorking] = [() => ({}), () => sleep(WORK_MS)];
      const ceiling = ({ slowToStart }: Program) => ({ maxCpus: slowToStart ? 0.25 : 0.06 });

      const trials = (async () => {
        expect.soft(await runAll(ceiling, keepWorking), "under a ceiling").toEqual(expected);
        const spinning = `for i in $(seq ${availableParallelism()}); do while :; do :; done & done; wait`;
        const rival = await lab.submit(spinning, { weight: 10, graceSeconds: 0 });
        expect.soft(await runAll(unlimited, keepWorking), "under contention").toEqual(expected);
        await lab.api.call("POST", jobPath(rival, "cancel"));
        expect.soft(await runAll(unlimited, (id) => pauseTwice(lab, id)), "through pauses").toEqual(expected);
      })();
      // The Python that has PyTorch may lie in a folder that a throwaway user cannot enter.
      const user = isRoot && setting.user !== "root" ? THROWAWAY : {};
      const canRunLoader = spawnSync(TEST_PYTHON, ["-c", ""], { ...user, cwd: "/" }).status === 0;
      if (!canRunLoader || setting.ptrace === "forbidden") return trials;
      const loader = runAsJob(lab, DATA_LOADER, { weight: 10 }, async (id) => {
        await lab.api.call("PATCH", jobPath(id), { maxCpus: 0.1, weight: 1 });
        await Promise.all([trials, keepWorking()]);
        await pauseTwice(lab, id);
      });
      await Promise.all([trials, loader]);
      expect(await loader, "a DataLoader").toEqual(expectedOfLoader);
    });
  });
});
