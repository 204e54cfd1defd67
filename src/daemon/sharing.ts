import { EventEmitter } from "node:events";
import type { Host } from "../control/host.js";
import { ControlLoop, PERIOD_SECONDS } from "../control/loop.js";
import type { ControlReport, JobReport, JobTerms } from "../control/report.js";
import type { PolicySettings } from "../model/lab.js";
import { CPU, type PerResource } from "../model/resources.js";
import { sumOf } from "../model/statistics.js";
import type { JobRecord } from "../store/records.js";
import type { PolicyMenu } from "./policy-menu.js";
import { isInForce, type Reservations } from "./reservations.js";
import type { Users } from "./users.js";

/** A burst of short jobs shares steps, instead of paying for two each. */
const SHORTEST_STEP_GAP_MS = 25;
/** What a reserved job that wants nothing yet is taken to want, so that it has cores to grow into. */
const LEAST_WANTED = 0.01;

export interface SharingParts {
  host: Host;
  policies: PolicyMenu;
  users: Users;
  reservations: Reservations;
  placed(): Iterable<JobRecord>;
}

interface SharingEvents {
  /** After every step, with the time since the one before. */
  step: [report: ControlReport, elapsedSeconds: number];
}

/** Runs the control loop on the real clock, over the jobs that are running. */
export class Sharing extends EventEmitter<SharingEvents> {
  latest: ControlReport | null = null;
  private readonly loop: ControlLoop;
  private reportsById: Map<string, JobReport> | null = null;
  private period: NodeJS.Timeout | undefined;
  private soon: NodeJS.Timeout | null = null;
  private steppedAtMs: number = performance.now();

  constructor(
    private readonly parts: SharingParts,
    public policy: PolicySettings,
  ) {
    super();
    this.loop = new ControlLoop(parts.host, parts.policies.create(policy));
  }

  start(): void {
    this.period = setInterval(() => this.step(), PERIOD_SECONDS * 1000);
    this.step();
  }

  /** Steps ahead of the period, because the jobs or their terms have changed. */
  request(): void {
    if (!this.period) return;
    this.soon ??= setTimeout(
      () => this.step(),
      Math.max(0, this.steppedAtMs + SHORTEST_STEP_GAP_MS - performance.now()),
    );
  }

  setPolicy(policy: PolicySettings): void {
    this.loop.setPolicy(this.parts.policies.create(policy));
    this.policy = policy;
    this.request();
  }

  reportOn(id: string): JobReport | undefined {
    this.reportsById ??= new Map(this.latest?.jobs.map((job) => [job.id, job]));
    return this.reportsById.get(id);
  }

  close(): void {
    clearInterval(this.period);
    this.period = undefined;
    if (this.soon) clearTimeout(this.soon);
  }

  private step(): void {
    if (this.soon) clearTimeout(this.soon);
    this.soon = null;
    const nowMs = performance.now();
    const elapsedSeconds = (nowMs - this.steppedAtMs) / 1000;
    this.steppedAtMs = nowMs;

    const running = [...this.parts.placed()].filter((job) => job.state === "running");
    this.latest = this.loop.step(running.map((job) => this.termsOf(job, running)));
    this.reportsById = null;
    this.emit("step", this.latest, elapsedSeconds);
  }

  private termsOf(job: JobRecord, running: readonly JobRecord[]): JobTerms {
    const { weight, targetRate, maxRate, maxCpus } = job.settings;
    const { user } = job.submission;
    const groupWeight = this.parts.users.settingsOf(user).weight;
    return {
      id: job.id,
      group: user,
      groupWeight,
      weight,
      targetRate,
      maxRate,
      maxCpus,
      reserved: this.reservedFor(job, running),
    };
  }

  /** A reservation's cores are divided among its jobs by what they want. Its GPUs are theirs alone already. */
  private reservedFor(job: JobRecord, running: readonly JobRecord[]): PerResource {
    const reservation =
      job.settings.reservation === null ? undefined : this.parts.reservations.get(job.settings.reservation);
    if (!reservation?.cores || !isInForce(reservation, Date.now())) return {};
    const wantedBy = ({ id }: JobRecord): number => Math.max(LEAST_WANTED, this.reportOn(id)?.wanted[CPU] ?? 0);
    const inside = running.filter((other) => other.settings.reservation === reservation.id);
    return { [CPU]: (reservation.cores * wantedBy(job)) / sumOf(inside, wantedBy) };
  }
}
