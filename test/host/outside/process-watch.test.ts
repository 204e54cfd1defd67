import fc from "fast-check";
import { expect, test } from "vitest";
import { ContainerNames } from "../../../src/host/outside/container-names.js";
import type { ProcessDescription, ProcessSource } from "../../../src/host/outside/proc.js";
import { ProcessWatch } from "../../../src/host/outside/process-watch.js";
import { ProgramTally } from "../../../src/host/outside/programs.js";
import { sumOf } from "../../../src/model/statistics.js";
import { GIB } from "../../../src/model/units.js";

const DAEMON = 2;

/** Keeps time as the kernel does: a process's passes to its parent when it ends, and its children pass to init. */
class Machine implements ProcessSource {
  readonly processes = new Map<
    number,
    ProcessDescription & { cpuSeconds: number; cgroup?: string; ownUsers?: boolean }
  >();
  readonly supervisors = new Set<number>();
  readonly tally = new ProgramTally(new ContainerNames((pid) => this.processes.get(pid)?.cgroup ?? ""));
  readonly watch = new ProcessWatch(
    this,
    {
      changed: (process) => this.tally.identify(process),
      used: (process, seconds) => (this.tally.useOf(process).cpuSeconds += seconds),
      gone: () => {},
    },
    DAEMON,
  );
  nextPid = 1;
  descriptions = 0;
  private ticks = 0;
  private nowSeconds = 100;

  constructor() {
    this.fork(this.fork(0, { name: "init" }), { name: "fairwarp" });
  }

  fork(parent: number, settings: Partial<ProcessDescription & { cgroup: string; ownUsers: boolean }> = {}): number {
    const { uid = 0, name = "" } = this.processes.get(parent) ?? {};
    const fresh = { reapedSeconds: 0, cpuSeconds: 0, memoryBytes: 0, threads: 1, sleeps: 0, startTicks: this.ticks++ };
    const kind = { isZombie: false, isKernelThread: false };
    this.processes.set(this.nextPid, { parent, uid, name, ...fresh, ...kind, ...settings });
    return this.nextPid++;
  }

  run(pid: number, seconds: number, changes: Partial<ProcessDescription> = {}): void {
    Object.assign(this.processes.get(pid)!, changes).cpuSeconds += seconds;
  }

  end(pid: number): void {
    const { parent, cpuSeconds, reapedSeconds } = this.processes.get(pid)!;
    this.processes.delete(pid);
    this.processes.get(parent)!.reapedSeconds += cpuSeconds + reapedSeconds;
    this.run(parent, 1e-9);
    for (const child of this.processes.values()) if (child.parent === pid) child.parent = 1;
  }

  pass(seconds: number): void {
    for (let step = 0; step < seconds * 4; step++) {
      this.nowSeconds += 0.25;
      this.watch.sweep(this.nowSeconds, this.supervisors);
    }
  }

  programs() {
    return this.tally.take(this.watch.outside());
  }

  /** CPU seconds by "uid program", since the last call. */
  charges() {
    const used = this.programs().filter(({ cpuSeconds }) => cpuSeconds > 1e-6);
    return Object.fromEntries(used.map((use) => [`${use.uid} ${use.program}`, Number(use.cpuSeconds.toFixed(3))]));
  }

  list = () => [...this.processes.keys()];
  lastPid = () => this.nextPid - 1;
  readClocks = (pids: readonly number[]) => pids.map((pid) => this.processes.get(pid)?.cpuSeconds ?? -1);
  queuedSeconds = () => 0;
  hasOwnUsers = (pid: number) => this.processes.get(pid)?.ownUsers ?? false;
  describe(pid: number) {
    this.descriptions++;
    return this.processes.has(pid) ? { ...this.processes.get(pid)! } : null;
  }
}

test("time from before the first sweep is nobody's, and a process that changes user is followed", () => {
  const machine = new Machine();
  const sshd = machine.fork(1, { name: "sshd" });
  machine.run(sshd, 500);
  machine.pass(1);
  const session = machine.fork(sshd);
  machine.pass(0.25);
  machine.run(session, 1e-9, { uid: 1001, name: "python3" });
  machine.pass(0.25);
  machine.run(session, 2);
  machine.pass(0.25);
  expect(machine.charges()).toEqual({ "1001 python3": 2 });
});

test("children too short-lived to be seen are charged to the program that ran them", () => {
  const machine = new Machine();
  const make = machine.fork(1, { uid: 1001, name: "make" });
  machine.pass(1);
  for (let count = 0; count < 10; count++) {
    const compiler = machine.fork(make, { name: "cc1" });
    machine.run(compiler, 0.1);
    machine.end(compiler);
  }
  machine.pass(40);
  expect(machine.charges()).toEqual({ "1001 make": 1 });
});

test("a job's time is never outside load, even when the daemon reaps its supervisor", () => {
  const machine = new Machine();
  machine.pass(1);
  const supervisor = machine.fork(DAEMON);
  machine.supervisors.add(supervisor);
  const job = machine.fork(supervisor, { uid: 1001, name: "train" });
  machine.pass(1);
  machine.run(job, 5);
  machine.pass(1);
  machine.run(job, 5);
  for (const pid of [job, supervisor]) machine.end(pid);
  machine.supervisors.clear();
  machine.pass(40);
  expect(machine.charges()).toEqual({});
});

test("a reused pid is a new process", () => {
  const machine = new Machine();
  machine.pass(1);
  const pid = machine.fork(1, { uid: 1001, name: "first" });
  machine.fork(1);
  machine.run(pid, 1);
  machine.pass(5);
  machine.end(pid);
  machine.nextPid = pid;
  machine.run(machine.fork(1, { uid: 1002, name: "second" }), 0.5);
  machine.pass(11);
  expect(machine.charges()).toEqual({ "1001 first": 1, "1002 second": 0.5 });
});

test("whatever is forked, run and reaped, every second is charged once", () => {
  const step = fc.record({ kind: fc.constantFrom("fork", "run", "end", "wait"), pick: fc.nat(), amount: fc.nat(8) });
  fc.assert(
    fc.property(fc.array(step, { maxLength: 80, size: "max" }), (steps) => {
      const machine = new Machine();
      const living = [machine.fork(1, { uid: 1001, name: "bash" })];
      machine.pass(1);
      let usedSeconds = 0;
      for (const { kind, pick, amount } of steps) {
        const pid = living[pick % living.length]!;
        const isLeaf = ![...machine.processes.values()].some(({ parent }) => parent === pid);
        if (kind === "fork") living.push(machine.fork(pid));
        if (kind === "run") machine.run(pid, amount);
        if (kind === "run") usedSeconds += amount;
        if (kind === "end" && isLeaf && pid !== living[0]) machine.end(living.splice(living.indexOf(pid), 1)[0]!);
        if (kind === "wait") machine.pass(amount / 4);
      }
      machine.pass(40);
      expect(sumOf(machine.programs(), (use) => use.cpuSeconds)).toBeCloseTo(usedSeconds, 3);
    }),
  );
});

test("idle processes are not described again", () => {
  const machine = new Machine();
  for (let count = 0; count < 2000; count++) machine.fork(1);
  machine.pass(1);
  machine.descriptions = 0;
  machine.pass(60);
  expect(machine.descriptions).toBe(0);
});

test("programs are named without arguments or control characters, by container, and by a rootless one's user", () => {
  const machine = new Machine();
  const big = { memoryBytes: GIB, uid: 1001 };
  machine.fork(1, { ...big, name: "npm run secret" });
  machine.fork(1, { ...big, name: "a\x1b[2J" });
  const conmon = machine.fork(1, { uid: 1001, name: "conmon" });
  machine.fork(conmon, {
    ...big,
    uid: 100_999,
    ownUsers: true,
    name: "redis",
    cgroup: `0::/libpod-${"ab".repeat(32)}.scope`,
  });
  machine.fork(conmon, { ...big, uid: 0, name: "apt" });
  machine.pass(1);
  expect(
    machine
      .programs()
      .map((use) => `${use.uid} ${use.program} ${use.container}`)
      .sort(),
  ).toEqual([
    "0 (other) null",
    "0 apt null",
    "1001 (other) null",
    "1001 a\\x1b[2J null",
    "1001 npm null",
    "1001 redis abababababab",
  ]);
});
