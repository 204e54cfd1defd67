// A job's tasks wait for each other, so they all go as slowly as those on its most crowded machine. On its other machines
// they are held to that pace, and the time that they would have spun away goes to other jobs.

import type { JobReport } from "../control/report.js";
import type { PlacedRecord } from "../jobs/record.js";
import { CPU } from "../model/resources.js";
import { tasksByMachine } from "../model/steps.js";
import type { Pace } from "../queue/terms.js";
import { Chore } from "./chore.js";
import type { RoleParts } from "./parts.js";
import type { Peers } from "./peers.js";
import type { Bottleneck } from "./records.js";
import type { PoolState } from "./state.js";

const EXCHANGE_EVERY_MS = 1000;
/** A pace that is not renewed lifts, like every limit whose daemon has gone silent. */
const PACE_LIFE_MS = 5000;
/** The slowest machine stays the slowest, and so shows at once when it could go faster. */
const HEADROOM = 1.1;

function tasksHere({ settings, part }: PlacedRecord): number {
  return tasksByMachine(settings.ntasks ?? settings.nodes, settings.nodes)[part?.rank ?? 0]!;
}

function launchRateOf({ rate, unitKind }: JobReport): number | null {
  return unitKind === "launches" && rate ? rate : null;
}

/** The job's first machine asks each of the others once a second, and tells them what the rest have said. */
export class Pacing {
  readonly chore: Chore;
  private readonly bottlenecks: Map<string, Bottleneck[]> = new Map();
  private readonly pacedAtMs: Map<string, number> = new Map();

  constructor(
    private readonly parts: Pick<RoleParts, "jobs" | "executor" | "terms" | "machine" | "clock" | "log">,
    private readonly state: PoolState,
    private readonly peers: Peers,
  ) {
    this.chore = new Chore(() => this.exchange(), parts);
    parts.jobs.on("changed", (changes) => {
      if (changes.some(({ after }) => after.settings.nodes > 1)) this.chore.request(EXCHANGE_EVERY_MS);
    });
  }

  /** Holds the job to the tightest of the other machines' bottlenecks, and returns this machine's own. */
  keepPace(id: string, bottlenecks: readonly Bottleneck[]): Bottleneck | null {
    const { jobs, executor, terms, machine, clock } = this.parts;
    const job = jobs.placed.get(id);
    const report = executor.latest?.control.jobs.find((known) => known.id === id);
    if (!job || !report) return null;
    const tasks = tasksHere(job);
    const paces = bottlenecks.flatMap(({ machine: setBy, cores, launches }): Pace[] => {
      if (setBy === machine.name) return [];
      if (launches !== null && launchRateOf(report)) return [{ setBy, maxRate: HEADROOM * tasks * launches }];
      return cores === null ? [] : [{ setBy, maxCpus: HEADROOM * tasks * cores }];
    });
    // Rates come first, as the surer measure.
    const rank = ({ maxRate, maxCpus }: Pace): number => (maxRate === undefined ? maxCpus! : -1 / maxRate);
    terms.setPace(job, paces.sort((first, second) => rank(first) - rank(second))[0] ?? null);
    this.pacedAtMs.set(id, clock.uptimeMs());
    this.chore.request(EXCHANGE_EVERY_MS);

    const { limit, allocated, measured } = report;
    if (limit.kind !== "contended" || !measured[limit.resource]) return null;
    const possible = Math.max(allocated[limit.resource] ?? 0, measured[limit.resource]!);
    const launches = launchRateOf(report);
    return {
      machine: machine.name,
      cores: limit.resource === CPU ? (possible * executor.facts.cores) / tasks : null,
      launches: launches && (launches * possible) / measured[limit.resource]! / tasks,
    };
  }

  private async exchange(): Promise<void> {
    const { jobs, terms, clock } = this.parts;
    for (const [id, atMs] of this.pacedAtMs) {
      const job = jobs.placed.get(id);
      if (job && clock.uptimeMs() - atMs < PACE_LIFE_MS) continue;
      if (job) terms.setPace(job, null);
      this.pacedAtMs.delete(id);
      this.bottlenecks.delete(id);
    }
    const led = [...jobs.placed.values()].filter(({ pool, part }) => pool?.gang && !part);
    if (led.length + this.pacedAtMs.size > 0) this.chore.request(EXCHANGE_EVERY_MS);
    const exchangeFor = async ({ id, pool }: PlacedRecord): Promise<void> => {
      const known = this.bottlenecks.get(id) ?? [];
      const machines = pool!.gang!.machines.flatMap(({ name }) => this.state.machines.get(name) ?? []);
      const answers = await Promise.all(machines.map((machine) => this.peers.survey(machine, "keepPace", id, known)));
      if (this.pacedAtMs.has(id))
        this.bottlenecks.set(
          id,
          answers.flatMap((answer) => answer ?? []),
        );
    };
    await Promise.all(led.map(exchangeFor));
  }
}
