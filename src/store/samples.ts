import { setImmediate as nextTurn } from "node:timers/promises";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { mergeSamples, type Sample, withBusiestJobs } from "../model/sample.js";
import { DAY_SECONDS, HOUR_SECONDS } from "../model/units.js";
import type { Database, Statement } from "./database.js";

export interface Tier {
  stepSeconds: number;
  keepSeconds: number;
  maxJobs: number;
}

/** Each tier holds means of the one before it, for longer and of fewer jobs. That bounds the table's size. */
export const TIERS: readonly Tier[] = [
  { stepSeconds: 1, keepSeconds: HOUR_SECONDS, maxJobs: 256 },
  { stepSeconds: 10, keepSeconds: DAY_SECONDS, maxJobs: 128 },
  { stepSeconds: 60, keepSeconds: 7 * DAY_SECONDS, maxJobs: 64 },
  { stepSeconds: 600, keepSeconds: 60 * DAY_SECONDS, maxJobs: 32 },
  { stepSeconds: 3600, keepSeconds: Number.POSITIVE_INFINITY, maxJobs: 32 },
];
export const MAX_SAMPLES: number = 1000;
/** Reading lets the control loop run after this many rows. */
const ROWS_PER_TURN = 8;
/** A long backlog, as after a restore, is thinned over several calls. */
const MOST_MERGES_AT_ONCE = 4;

type Row = { atMs: number; body: Buffer };

function floorTo(timeMs: number, stepSeconds: number): number {
  return Math.floor(timeMs / (stepSeconds * 1000)) * stepSeconds * 1000;
}

function decode({ body }: Row): Sample {
  return JSON.parse(inflateRawSync(body).toString());
}

/** The machine's past, as deflated JSON, thinned as it ages. */
export class SampleStore {
  private readonly insert: Statement<[number, number, Buffer]>;
  private readonly select: Statement<[number, number, number, number], Row>;
  private readonly selectLast: Statement<[number, number], Row>;
  private readonly remove: Statement<[number, number]>;

  constructor(
    private readonly database: Database,
    private readonly keepSeconds: number,
  ) {
    const rows = "SELECT at_ms AS atMs, body FROM samples WHERE step_seconds = ? AND at_ms";
    this.insert = database.prepare("INSERT OR REPLACE INTO samples VALUES (?, ?, ?)");
    this.select = database.prepare(`${rows} >= ? AND at_ms < ? ORDER BY at_ms LIMIT ?`);
    this.selectLast = database.prepare(`${rows} <= ? ORDER BY at_ms DESC LIMIT 1`);
    this.remove = database.prepare("DELETE FROM samples WHERE step_seconds = ? AND at_ms < ?");
  }

  /** Stores samples of one second, then thins and expires by what the table holds, so a restart loses nothing. */
  add(samples: readonly Sample[], nowMs: number): void {
    this.database.transaction(() => {
      for (const sample of samples) this.write(TIERS[0]!, sample);
      const thinned = TIERS.slice(1).every((tier, at) => this.thin(TIERS[at]!, tier, nowMs));
      if (!thinned) return;
      for (const { stepSeconds, keepSeconds } of TIERS) {
        this.remove.run(stepSeconds, nowMs - 1000 * Math.min(keepSeconds, this.keepSeconds));
      }
    })();
  }

  last(nowMs: number): Sample | null {
    const row = this.selectLast.get(TIERS[0]!.stepSeconds, nowMs);
    return row ? decode(row) : null;
  }

  /** The range in the finest step that is still kept and gives at most `MAX_SAMPLES`. `narrow` drops what is not wanted. */
  async read(
    asked: { sinceMs: number; untilMs: number; nowMs: number },
    narrow: (sample: Sample) => Sample,
  ): Promise<{ stepSeconds: number; samples: Sample[] }> {
    // The step is chosen for the part of the range that can have samples, so that a young daemon's are not lumped together.
    const { nowMs } = asked;
    const firstTimesMs = TIERS.map(({ stepSeconds }) => this.select.get(stepSeconds, 0, nowMs + 1, 1)?.atMs ?? nowMs);
    const [sinceMs, untilMs] = [Math.max(asked.sinceMs, Math.min(...firstTimesMs)), Math.min(asked.untilMs, nowMs + 1)];
    const leastStepSeconds = (untilMs - sinceMs) / 1000 / (MAX_SAMPLES - 1);
    const fits = (tier: Tier): boolean =>
      tier.stepSeconds >= leastStepSeconds && sinceMs >= nowMs - tier.keepSeconds * 1000;
    const chosen = TIERS.find(fits) ?? TIERS.at(-1)!;
    const stepSeconds = chosen.stepSeconds * Math.max(1, Math.ceil(leastStepSeconds / chosen.stepSeconds));

    const samples: Sample[] = [];
    let bucket: Sample[] = [];
    let bucketMs = floorTo(sinceMs, stepSeconds);
    const closeBucket = (): void => {
      if (bucket.length > 0) samples.push(narrow(mergeSamples(bucket, Date.parse(bucket[0]!.at))));
      bucket = [];
    };
    // The newest stretch has not reached the chosen tier yet, so the finer ones supply it.
    let fromMs = bucketMs;
    for (const tier of TIERS.slice(0, TIERS.indexOf(chosen) + 1).reverse()) {
      for (let hasMore = true; hasMore; await nextTurn()) {
        const rows = this.select.all(tier.stepSeconds, fromMs, untilMs, ROWS_PER_TURN);
        hasMore = rows.length === ROWS_PER_TURN;
        for (const row of rows) {
          if (floorTo(row.atMs, stepSeconds) !== bucketMs) closeBucket();
          bucketMs = floorTo(row.atMs, stepSeconds);
          bucket.push(narrow(decode(row)));
          fromMs = row.atMs + tier.stepSeconds * 1000;
        }
      }
    }
    closeBucket();
    return { stepSeconds, samples };
  }

  private write({ stepSeconds, maxJobs }: Tier, sample: Sample): void {
    const body = deflateRawSync(JSON.stringify(withBusiestJobs(sample, maxJobs)), { level: 1 });
    this.insert.run(stepSeconds, Date.parse(sample.at), body);
  }

  /** Fills the coarse tier's finished steps from the fine one. Returns whether it has caught up. */
  private thin(fine: Tier, coarse: Tier, nowMs: number): boolean {
    const stepMs = coarse.stepSeconds * 1000;
    const untilMs = floorTo(nowMs, coarse.stepSeconds);
    let fromMs = (this.selectLast.get(coarse.stepSeconds, nowMs)?.atMs ?? -stepMs) + stepMs;
    for (let merges = 0; merges < MOST_MERGES_AT_ONCE; merges++) {
      const next = this.select.get(fine.stepSeconds, fromMs, untilMs, 1);
      if (!next) return true;
      const atMs = floorTo(next.atMs, coarse.stepSeconds);
      fromMs = atMs + stepMs;
      this.write(coarse, mergeSamples(this.select.all(fine.stepSeconds, atMs, fromMs, -1).map(decode), atMs));
    }
    return false;
  }
}
