import { once, setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, NoDaemonError, RefusedError } from "../../src/model/errors.js";
import { type Job, jobPath } from "../../src/model/job.js";
import { Random } from "../../src/model/random.js";
import { DAY_SECONDS } from "../../src/model/units.js";
import { isHeld } from "../support/held.js";
import { Lab, until } from "../support/lab.js";
import { LoginLab } from "../support/login-lab.js";
import { converse } from "./conversation.js";
import { Clock, Disk } from "./faults.js";
import { Logins } from "./logins.js";
import { governorOf, jobProcessesOf, leaksOf, supervisorsOf } from "./traces.js";
import { judge, LEDGER, type PlannedJob, planJob, reportedStepsOf } from "./workload.js";

const SLOTS = 8;
const LONGEST_LIFE_MS = 600;
const MEAN_GAP_MS = 40;
/** Twice what is promised, for a busy machine. */
const FAIL_OPEN_MS = 4000;
const STALL_MS = 30_000;

export interface ChaosPlan {
  seed: number;
  jobs: number;
  daemonKills: number;
  cpuControl: "auto" | "signals";
  /** Two throwaway users stay logged in and are governed. It needs root and cgroups. */
  withLogins?: boolean;
  /** Ends the run early. What has been submitted by then is still judged and cleared away. */
  interruption?: AbortSignal;
}

export interface ChaosReport {
  violations: string[];
  mechanism: string;
  counts: typeof NO_COUNTS;
}

const NO_COUNTS = {
  jobs: 0,
  daemonKills: 0,
  supervisorKills: 0,
  lost: 0,
  fullDisks: 0,
  clockJumps: 0,
  pauses: 0,
  terminalClients: 0,
  pipeClients: 0,
  /** For each daemon that was killed, the clients that were in the middle of a job. */
  clientsAtKills: 0,
  steps: 0,
  stepsWithRecordedStatus: 0,
  killsWhileGoverning: 0,
  governorKills: 0,
};

/** The seed fixes the jobs, the daemons' lifetimes and the order of faults. Where a fault lands among the processes is up to the kernel. */
export async function runChaos(plan: ChaosPlan): Promise<ChaosReport> {
  const chaos = new Chaos(plan);
  try {
    return await chaos.run();
  } finally {
    await chaos.close();
  }
}

class Chaos {
  private readonly lab: Lab;
  private readonly clock: Clock;
  private readonly disk: Disk;
  private readonly logins: Logins | null;
  /** By job name. Each resolves to what its client found wrong. */
  private readonly clients: Map<string, Promise<string | null>> = new Map();
  private readonly clientsAbandoned: AbortController = new AbortController();
  private readonly soughtJobs: Set<PlannedJob> = new Set();
  private openClients: number = 0;
  /** The logins stay where a killed governor put them, until a later one has run. */
  private governorWasKilled: boolean = false;
  private readonly planned: PlannedJob[] = [];
  private readonly unsupervised: Set<string> = new Set();
  private readonly violations: string[] = [];
  private readonly counts: ChaosReport["counts"] = { ...NO_COUNTS };
  private readonly random: Random;
  private readonly deck: Generator<() => unknown, never>;
  private startupMs: number = 0;
  /** How many should have been acknowledged by the end of this daemon's life. */
  private dueJobs: number = 0;

  constructor(private readonly plan: ChaosPlan) {
    this.lab = plan.withLogins ? new LoginLab() : new Lab();
    this.logins = this.lab instanceof LoginLab ? new Logins(this.lab) : null;
    this.clock = new Clock(this.lab);
    this.disk = new Disk(this.lab);
    setMaxListeners(0, this.clientsAbandoned.signal);
    this.random = new Random(plan.seed + 1);
    this.deck = this.disturbances(this.random.fork());
  }

  async run(): Promise<ChaosReport> {
    const { lab, counts, violations, plan } = this;
    const beganMs = performance.now();
    const random = new Random(plan.seed);
    await this.logins?.logIn();
    for (let life = 1; life <= plan.daemonKills && !plan.interruption?.aborted; life++) {
      this.dueJobs = Math.ceil((plan.jobs * life) / plan.daemonKills);
      await this.live(random.fork());
      await this.expect(() => this.stoppedProcesses(), FAIL_OPEN_MS);
      if (this.governorWasKilled) this.governorWasKilled = this.logins!.faultsWithoutDaemon().length > 0;
      else await this.expect(() => this.logins?.faultsWithoutDaemon() ?? [], STALL_MS);
    }

    this.disk.free();
    await this.serve();
    while (counts.jobs < this.dueJobs) await this.submit(50);
    await this.attendJobs();
    await this.logins?.logOut();
    await this.drain();
    const clientFaults = await this.hearClients();
    await this.expect(() => leaksOf(lab), STALL_MS);

    const jobs = await this.history();
    const elapsedSeconds = (performance.now() - beganMs) / 1000;
    const evidence = { ledger: lab.read(LEDGER), jobs, unsupervised: this.unsupervised, clientFaults, elapsedSeconds };
    violations.push(...judge(this.planned, evidence), ...(this.logins?.faultsIn(jobs) ?? []));
    counts.steps = evidence.ledger.match(/ step$/gm)?.length ?? 0;
    counts.stepsWithRecordedStatus = jobs.flatMap(reportedStepsOf).length;
    counts.lost = jobs.filter(({ state }) => state === "lost").length;
    const { cpuControl } = await lab.api.get<{ cpuControl: string }>("/status");
    return { violations, counts, mechanism: cpuControl };
  }

  async close(): Promise<void> {
    this.clientsAbandoned.abort();
    try {
      await this.disk.close();
    } finally {
      for (const { pid } of jobProcessesOf(this.lab)) kill(pid);
      if (this.lab instanceof LoginLab) await this.lab.endUsers();
    }
  }

  private async serve(): Promise<void> {
    const beganMs = performance.now();
    const flags = [
      "--cpu-control",
      this.plan.cpuControl,
      "--max-running",
      String(SLOTS),
      ...(this.logins?.daemonFlags ?? []),
    ];
    await this.lab.serve(flags, { env: this.clock.environment });
    this.startupMs = performance.now() - beganMs;
  }

  /** One daemon, from its start to its death. */
  private async live(random: Random): Promise<void> {
    const [diesEarly, moment] = [random.chance(0.15) && this.startupMs > 0, random.next()];
    const killsGovernor = random.chance(0.05);
    const awaitsGovernor = killsGovernor || random.chance(0.2);
    const ready = this.serve().then(
      () => true,
      () => false,
    );
    const daemon = this.lab.daemon!;
    const exited = once(daemon, "exit");
    // Recovery comes at the end of a start, after the modules have loaded.
    const doom = diesEarly
      ? sleep(this.startupMs * (0.8 + 0.2 * moment))
      : ready
          .then(() => Promise.all([this.keepPace(), awaitsGovernor && this.awaitGovernor()]))
          .then(() => sleep(LONGEST_LIFE_MS * moment));
    void doom.then(() => {
      this.counts.clientsAtKills += this.openClients;
      if (this.logins?.areGoverned) this.counts.killsWhileGoverning++;
      if (this.logins && killsGovernor && daemon.exitCode === null) this.killGovernor();
      daemon.kill("SIGKILL");
    });

    for (let isUp = await ready; isUp && !daemon.killed && daemon.exitCode === null && !daemon.signalCode; ) {
      try {
        await this.attendJobs();
        await this.deck.next().value();
      } catch (error) {
        isUp = !(error instanceof NoDaemonError);
        if (isUp && !(error instanceof RefusedError)) throw error;
      }
      await sleep(random.exponential(MEAN_GAP_MS));
    }
    const [status, signal] = await exited;
    if (signal !== "SIGKILL" && !this.plan.interruption?.aborted)
      this.violations.push(`A daemon ended with ${signal ?? status}: ${this.lab.daemonLog}`);
    this.lab.daemonLog = "";
    this.counts.daemonKills++;
    if (random.chance(0.2)) this.killSupervisor();
    if (random.chance(0.2)) this.jumpClock();
  }

  /** On a slow machine the kills would otherwise be over before most jobs had run. */
  private async keepPace(): Promise<void> {
    const started = (): number => new Set(this.lab.read(LEDGER).match(/\S+ start/g)).size + this.unsupervised.size;
    const jobsInTwoLives = (2 * this.plan.jobs) / this.plan.daemonKills;
    await until(() => started() >= this.dueJobs - jobsInTwoLives, STALL_MS).catch(() => {});
  }

  /** Without this wait, most daemons would be killed before their governor had moved any process. */
  private async awaitGovernor(): Promise<void> {
    await until(() => this.logins?.areGoverned ?? true, STALL_MS).catch(() => {
      this.violations.push(`A daemon never governed the logins: ${this.lab.daemonLog}`);
    });
  }

  private killGovernor(): void {
    const pid = governorOf(this.lab);
    if (!pid) return;
    kill(pid);
    this.governorWasKilled = true;
    this.counts.governorKills++;
  }

  /** Gives each foreground job its client. They are found by name, since the answer to a submit can be lost. */
  private async attendJobs(): Promise<void> {
    const unattended = this.planned.filter((job) => job.conversation && !this.soughtJobs.has(job));
    if (unattended.length === 0) return;
    const jobs = await this.lab.api.get<Job[]>("/jobs", { all: true });
    for (const planned of unattended) {
      this.soughtJobs.add(planned);
      const job = jobs.find(({ name }) => name === planned.request.name);
      if (!job) continue;
      this.counts[job.pty ? "terminalClients" : "pipeClients"]++;
      this.openClients++;
      const { signal } = this.clientsAbandoned;
      const client = converse(this.lab.home, job.id, planned.conversation!, planned.exitCode, signal);
      this.clients.set(
        job.name,
        client.finally(() => this.openClients--),
      );
    }
  }

  private async hearClients(): Promise<Map<string, string | null>> {
    await until(() => this.openClients === 0, STALL_MS).catch(() => this.clientsAbandoned.abort());
    return new Map(await Promise.all([...this.clients].map(async ([name, fault]) => [name, await fault] as const)));
  }

  /** Dealt from a deck, so that even a short run meets every kind. */
  private *disturbances(random: Random): Generator<() => unknown, never> {
    const deck = [
      () => this.killSupervisor(),
      () => this.jumpClock(),
      () => this.fillDisk(),
      () => this.pause(),
      ...Array.from({ length: 3 }, () => () => this.disk.free()),
      ...Array.from({ length: 2 }, () => () => this.resumeAll()),
      ...Array.from({ length: 6 }, () => () => this.submit(1 + this.random.below(12))),
    ];
    for (;;) yield* random.shuffled(deck);
  }

  private async submit(atMost: number): Promise<void> {
    const count = Math.min(atMost, this.dueJobs - this.counts.jobs);
    if (count === 0) return;
    const numbers = Array.from({ length: count }, (_, at) => this.planned.length + at);
    const batch = numbers.map((number) => planJob(`job${number}`, new Random(this.plan.seed * 2 ** 32 + number)));
    this.planned.push(...batch);
    const common = { cwd: this.lab.work, environment: { PATH: process.env.PATH } };
    try {
      await this.lab.api.call("POST", "/jobs", { jobs: batch.map(({ request }) => ({ ...common, ...request })) });
    } catch (error) {
      if (error instanceof RefusedError) for (const job of batch) job.answer = "refused";
      throw error;
    }
    for (const job of batch) job.answer = "acknowledged";
    this.counts.jobs += count;
  }

  private killSupervisor(): void {
    const victim = this.random.pick(supervisorsOf(this.lab));
    if (!victim) return;
    this.unsupervised.add(victim.jobId);
    kill(victim.pid);
    this.counts.supervisorKills++;
  }

  private jumpClock(): void {
    this.clock.shiftTo(this.random.pick([-1, 1]) * this.random.logBetween(60, 10 * DAY_SECONDS));
    this.counts.clockJumps++;
  }

  private fillDisk(): void {
    this.disk.fill();
    this.counts.fullDisks++;
  }

  private async pause(): Promise<void> {
    const job = this.random.pick(await this.lab.api.get<Job[]>("/jobs", { state: "running" }));
    if (job?.kind !== "job") return;
    await this.lab.api.call("POST", jobPath(job.id, "pause"));
    this.counts.pauses++;
  }

  /** A job that is paused just as it goes back to the queue is held there. */
  private async resumeAll(): Promise<Job[]> {
    const jobs = await this.lab.api.get<Job[]>("/jobs");
    for (const { id } of jobs.filter(({ state, reason }) => state === "paused" || reason?.includes("held"))) {
      await this.lab.api.call("POST", jobPath(id, "resume")).catch((error: unknown) => {
        if (!(error instanceof RefusedError)) throw error;
      });
    }
    return jobs;
  }

  private async drain(): Promise<void> {
    for (let left = await this.resumeAll(); left.length > 0; ) {
      const before = left;
      const progress = async (): Promise<boolean> => {
        await sleep(200);
        left = await this.resumeAll();
        return left.length < before.length;
      };
      if (await until(progress, STALL_MS).catch(() => false)) continue;
      this.violations.push(...left.slice(0, SLOTS).map(({ name, state }) => `${name} stays ${state}`));
      return;
    }
  }

  private stoppedProcesses(): string[] {
    // With the supervisor gone too, nobody is left to act until the next daemon ends the job.
    return jobProcessesOf(this.lab)
      .filter(({ pid, jobId }) => isHeld(pid) && !this.unsupervised.has(jobId))
      .map(({ jobId }) => `${jobId} stays stopped with no daemon`);
  }

  /** Records the faults that `look` still finds when the time is up. */
  private async expect(look: () => string[], timeoutMs: number): Promise<void> {
    await until(() => look().length === 0, timeoutMs).catch(() => this.violations.push(...look()));
  }

  private async history(before?: string): Promise<Job[]> {
    const page = await this.lab.api.get<Job[]>("/jobs", { all: true, before });
    return page.length === 0 ? [] : [...(await this.history(page[0]!.id)), ...page];
  }
}

function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if (codeOf(error) !== "ESRCH") throw error;
  }
}
