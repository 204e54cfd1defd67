// The daemon owns one of these, so this file must stay light: it imports nothing from the rest of the advisor.
import { quantile } from "../model/statistics.js";

const MAX_KEYS = 2000;
const RECENT_RUNS = 8;
const MAX_KEY_LENGTH = 256;

export interface RecognisedJob {
  user: string;
  command: readonly string[] | null;
  cwd: string | null;
}

export interface FinishedJob extends RecognisedJob {
  state: string;
  runSeconds: number;
}

/** Long keys are cut short, with a hash of the whole so that they still differ. */
function bounded(key: string): string {
  if (key.length <= MAX_KEY_LENGTH) return key;
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  // A slice would keep the whole string alive.
  return `${[...key.slice(0, MAX_KEY_LENGTH)].join("")}#${hash}`;
}

/** The same command in the same folder, and then in any. One user's runs say nothing of another's. */
function keysOf({ user, command, cwd }: RecognisedJob): string[] {
  return command === null
    ? []
    : [
        [user, cwd, command],
        [user, command],
      ].map((key) => bounded(JSON.stringify(key)));
}

/** How long commands that have run before are likely to take. It informs, and must never be used to end a job. */
export class ExpectedRuntimes {
  /** Least recently used first. */
  private readonly secondsByKey = new Map<string, number[]>();
  private readonly keysByCommand = new WeakMap<object, { job: RecognisedJob; keys: string[] }>();

  /** Give jobs in the order that they ended. Only those that completed count. */
  record(job: FinishedJob): void {
    if (job.state !== "completed") return;
    for (const key of keysOf(job)) {
      const earlier = this.secondsByKey.get(key) ?? [];
      this.secondsByKey.delete(key);
      this.secondsByKey.set(key, [...earlier, job.runSeconds].slice(-RECENT_RUNS));
      if (this.secondsByKey.size > MAX_KEYS) this.secondsByKey.delete(this.secondsByKey.keys().next().value!);
    }
  }

  /**
   * The whole run time: the median of the recent runs that lasted at least as long as this one has so far. Null for a
   * command never seen, or a job that has outlasted them all.
   */
  expectedSeconds(job: RecognisedJob & { runSeconds?: number }): number | null {
    const recent = this.keysFor(job)
      .map((key) => this.secondsByKey.get(key))
      .find((runs) => runs !== undefined);
    const possible = recent?.filter((seconds) => seconds >= (job.runSeconds ?? 0)) ?? [];
    return possible.length === 0 ? null : quantile(possible, 0.5);
  }

  /** Every listing asks again, and a command can be long. */
  private keysFor({ user, command, cwd }: RecognisedJob): string[] {
    if (command === null) return [];
    const known = this.keysByCommand.get(command);
    if (known?.job.user === user && known.job.cwd === cwd) return known.keys;
    const keys = keysOf({ user, command, cwd });
    this.keysByCommand.set(command, { job: { user, cwd, command: null }, keys });
    return keys;
  }
}
