import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, vi } from "vitest";
import { needPrograms } from "../../support/tools.js";
import type { Rig, RigJob } from "./rig.js";
import { testWith } from "./rig-test.js";

const MIB = 1 << 20;
const test = testWith("signals");
beforeEach(({ skip }) => needPrograms({ skip }, "python3"));

function python(rig: Rig, lines: string, memoryLimitBytes: number | null = null): RigJob {
  const script = `import ctypes, mmap, os, time\nMIB = 1 << 20\n${lines}\nprint("ready", flush=True)\ntime.sleep(60)`;
  return rig.start(["python3", "-c", script], { memoryLimitBytes, stderrPath: "errors" });
}

/** Samples as the daemon does, until the check passes. */
function sampling(rig: Rig, check: (bytesOf: (job: RigJob) => number) => void): Promise<void> {
  const sample = () => {
    rig.processes.enforce(new Map());
    const { jobs } = rig.processes.measure();
    check((job) => jobs.get(job.id)!.memoryBytes);
  };
  return vi.waitFor(sample, { timeout: 20_000, interval: 100 });
}

const fill = (fd: string) => `for _ in range(60): os.write(${fd}, bytes(MIB))`;
const OUTSIDERS_FILE = `/dev/shm/fairwarp-test-${process.pid}`;

test.concurrent.for([
  ["five forks share", 'data = b"x" * 60 * MIB\nfor _ in range(4):\n  if os.fork() == 0: time.sleep(60)'],
  ["a memfd holds unmapped", `fd = os.memfd_create("m"); os.dup(fd)\n${fill("fd")}`],
  ["a memfd holds mapped", `fd = os.memfd_create("m")\n${fill("fd")}\nview = mmap.mmap(fd, 0); view.find(b"x")`],
  [
    "a System V segment holds detached",
    `c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p
id = c.shmget(0, 60 * MIB, 0o600); kept = c.shmat(id, None, 0); c.shmctl(id, 0, None)
at = c.shmat(id, None, 0); ctypes.memset(at, 1, 60 * MIB); c.shmdt(ctypes.c_void_p(at))`,
  ],
])("60 MiB that %s count once", async ([, lines], { rig, expect }) => {
  const job = python(rig, lines!, 100 * MIB);
  await sampling(rig, (bytesOf) => {
    expect(job.log()).toBe("ready\n");
    expect(bytesOf(job) / MIB).toBeGreaterThan(60);
    expect(bytesOf(job) / MIB).toBeLessThan(80);
  });
});

test.concurrent("a memfd that grows late is held to the limit, and the output says so", async ({ rig, expect }) => {
  const job = python(rig, `time.sleep(1.5)\nfd = os.memfd_create("m")\n${fill("fd")}`, 30 * MIB);
  let ended = false;
  void job.ended.then(() => (ended = true));
  await sampling(rig, () => expect(ended).toBe(true));
  expect(await job.ended).toMatchObject({ memoryKill: "own-limit" });
  expect(readFileSync(join(rig.home, "errors"), "utf8")).toMatch(
    /^fairwarp: The job was killed for using \d\d MiB of memory, over its limit of 30 MiB\./,
  );
});

test.concurrent("in /dev/shm, what a job writes counts and what it reads does not", async ({ rig, expect }) => {
  const own = `${OUTSIDERS_FILE}-own`;
  try {
    writeFileSync(OUTSIDERS_FILE, Buffer.alloc(40 * MIB));
    const writing = `fd = os.open("${own}", os.O_WRONLY | os.O_CREAT)\n${fill("fd")}`;
    const job = python(rig, `data = open("${OUTSIDERS_FILE}")\n${writing}`);
    await sampling(rig, (bytesOf) => expect(Math.abs(bytesOf(job) / MIB - 70)).toBeLessThan(10));
  } finally {
    for (const path of [OUTSIDERS_FILE, own]) rmSync(path, { force: true });
  }
});
