// The real queue, with its database, on a fake machine and clock. TEST_SEED replays a failure.
import { mkdtempSync, rmSync } from "node:fs";
import { pino } from "pino";
import { expect, onTestFinished, test, vi } from "vitest";
import { loadConfig } from "../../src/daemon/config.js";
import { createServices } from "../../src/daemon/services.js";
import { Home } from "../../src/host/home.js";
import { FairwarpError } from "../../src/model/errors.js";
import { accountOfProject } from "../../src/model/project.js";
import { Random } from "../../src/model/random.js";
import { GIB } from "../../src/model/units.js";
import { START_MS } from "../support/virtual-lab.js";
import { FakeMachine } from "./seeded/fake-machine.js";
import {
  checkEnded,
  checkHolds,
  checkNobodyStarves,
  checkStart,
  checkState,
  checkStoredAccounts,
  pastTheirMemory,
} from "./seeded/invariants.js";
import { pick, randomAction, randomRequest } from "./seeded/requests.js";

const SEED = Number(process.env.TEST_SEED ?? 1);
/** `npm run test:long` asks for ten. */
const ROUNDS = Number(process.env.TEST_ROUNDS ?? 3);
const EVENTS_PER_ROUND = 10_000;
const MOST_UNFINISHED = 24;
const USERS = ["first", "second", "third"].map((user) => ({ user, uid: process.getuid!(), gid: 0, admin: true }));
const STATUSES = [{}, {}, {}, { exitCode: 1 }, { exitCode: 139, signal: "SIGSEGV" }, { exitCode: null }];

async function openLab(random: Random) {
  // In memory, since every submission is synced.
  const home = new Home(mkdtempSync("/dev/shm/fairwarp-"));
  home.makeFolders(false);
  const config = await loadConfig(
    { node: "here", memory: "16G", maxRunning: 6 },
    { path: home.config, required: false },
  );
  vi.useFakeTimers({ now: START_MS });
  const faults = [];
  // The runner takes an error in starting for a fault of the machine, so it has to be passed round it.
  const machine = new FakeMachine((id) => {
    try {
      checkStart(id, lab.services);
    } catch (error) {
      faults.push(error);
    }
  });
  const lab = {
    machine,
    faults,
    services: null,
    submitted: [],
    restarts: 0,
    async boot() {
      lab.services = createServices(config, home, machine.connect(), pino({ level: "silent" }));
      checkStoredAccounts(lab.services);
      await lab.services.runWatch.recover();
      lab.services.dispatcher.open();
    },
    async crash() {
      machine.disconnect();
      lab.services.dispatcher.close();
      lab.services.database.close();
      vi.clearAllTimers();
      await lab.services.spentFolders.sweep();
      lab.restarts++;
    },
    pass(seconds: number) {
      vi.advanceTimersByTime(seconds * 1000);
      machine.work(seconds);
    },
    stepOneRun() {
      const run = pick(random, [...machine.live.values()]);
      if (run?.pid === null && random.below(200) === 0) machine.end(run, { exitCode: null, unstarted: true });
      else if (run?.pid === null) machine.execute(run);
      else if (run && !run.paused) machine.end(run, pick(random, STATUSES));
    },
  };
  onTestFinished(async () => {
    await lab.crash();
    vi.useRealTimers();
    rmSync(home.path, { recursive: true, force: true });
  });
  await lab.boot();
  lab.services.users.change("second", { maxRunning: 2, maxGpus: 1, maxMemoryBytes: 8 * GIB });
  const project = { members: [], maxRunning: 3, maxGpus: 1, maxMemoryBytes: 10 * GIB };
  lab.services.users.change(accountOfProject("shared"), project);
  return lab;
}

async function happen(lab, random: Random) {
  const { jobs, machineLab } = lab.services;
  const roll = random.below(1000);
  if (roll < 2) {
    await lab.crash();
    for (let left = random.below(4); left > 0; left--) lab.stepOneRun();
    lab.pass(random.below(5));
    await lab.boot();
  } else if (roll < 150 && jobs.active.size < MOST_UNFINISHED) {
    const request = randomRequest(random, lab.submitted.slice(-8));
    if (roll < 10) machineLab.dryRun([request, { ...request, dependency: "afterok:#0" }], pick(random, USERS));
    else lab.submitted.push(machineLab.submit([request], pick(random, USERS))[0].submission.id);
  } else if (roll < 250 && jobs.active.size > 0) {
    const job = pick(random, [...jobs.active.values()]);
    machineLab.act(
      random.below(4) === 0 ? jobs.named(job.submission.id) : [job],
      USERS[0],
      randomAction(random, "first"),
    );
  } else if (roll < 500) {
    lab.pass(random.between(0, 0.5));
    if (roll < 270) checkHolds(lab.services);
    if (roll > 450) {
      vi.advanceTimersByTime(1);
      checkNobodyStarves(lab.services);
    }
    if (roll < 255) jobs.flushAll();
  } else if (roll < 520) {
    takeUndeclaredMemory(lab, random);
  } else {
    lab.stepOneRun();
  }
}

function takeUndeclaredMemory({ machine, services }, random: Random) {
  const run = pick(random, [...machine.live.values()]);
  if (!run?.pid || services.jobs.placed.get(run.id).settings.memoryBytes !== null) return;
  run.usage = { ...run.usage, memoryBytes: random.below(12) * GIB };
  // Each report ends one offender.
  for (let reports = 0; reports < 3; reports++) machine.work(0);
  expect(pastTheirMemory(services, machine)).toEqual([]);
}

/** With nothing held or paused and every run completing, every job must come to its end. */
function drain(lab) {
  const { jobs, runner } = lab.services;
  runner.apply(jobs.active.keys(), { kind: "resume" });
  for (let round = 0; round < 2000 && jobs.active.size > 0; round++) {
    for (const run of [...lab.machine.live.values()]) {
      if (run.pid === null) lab.machine.execute(run);
      else if (!run.paused) lab.machine.end(run, {});
    }
    lab.pass(2);
  }
}

test.for(Array.from({ length: ROUNDS }, (_, round) => SEED * 10 + round))(
  `${EVENTS_PER_ROUND} random events with crashes keep every rule (series %i)`,
  async (seed) => {
    const random = new Random(seed);
    const lab = await openLab(random);
    for (let event = 1; event <= EVENTS_PER_ROUND; event++) {
      try {
        await happen(lab, random).catch((error) => {
          if (!(error instanceof FairwarpError)) throw error;
        });
        if (lab.faults.length > 0) throw lab.faults[0];
        checkState(lab.services, lab.machine);
      } catch (error) {
        throw new Error(`Event ${event} with TEST_SEED=${SEED}: ${error.message}`, { cause: error });
      }
    }
    drain(lab);
    const all = lab.submitted.flatMap((id) => lab.services.store.named(id));
    for (const job of all) checkEnded(job, lab.machine);
    checkStoredAccounts(lab.services);

    expect(lab.faults).toEqual([]);
    expect(new Set(all.map((job) => job.submission.id)).size).toBe(lab.submitted.length);
    // The rules mean something only if the events reached every corner.
    expect(lab.restarts).toBeGreaterThan(5);
    expect([...new Set(all.map((job) => job.reason?.kind))]).toEqual(
      expect.arrayContaining([
        "preempted",
        "time-limit",
        "dependency-failed",
        "cancelled",
        "status-unknown",
        "killed",
        "account-memory-limit",
      ]),
    );
  },
);
