import {
  MAX_JOBS_IN_USAGE,
  NO_AMOUNTS,
  type UsageAmounts,
  type UsagePeriod,
  type UsageRow,
  type UsageSubject,
} from "../model/lab.js";
import type { Database, Statement } from "./database.js";

/** Every time zone's midnight falls on a quarter of an hour. */
const BUCKET_MS = 15 * 60_000;

const LOCAL_TIME = "at_ms / 1000, 'unixepoch', 'localtime'";
export const FIRST_DAY_OF: Record<UsagePeriod, string> = {
  total: "NULL",
  day: `date(${LOCAL_TIME})`,
  week: `date(${LOCAL_TIME}, '-6 days', 'weekday 1')`,
  month: `date(${LOCAL_TIME}, 'start of month')`,
};

/** Each amount has a column, under its name in snake case. */
function eachAmount(write: (column: string, key: string) => string): string {
  const columnOf = (key: string): string => key.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
  return Object.keys(NO_AMOUNTS)
    .map((key) => write(columnOf(key), key))
    .join(", ");
}

const COLUMNS = eachAmount((column) => column);
const VALUES = eachAmount((_, key) => `@${key}`);
const ADDITIONS = eachAmount((column, key) => `${column} = ${column} + @${key}`);
const MATCHES = "(@user IS NULL OR spent.user = @user) AND (@project IS NULL OR project = @project)";

export interface Payer {
  user: string;
  project: string | null;
  jobId: string | null;
}

export interface UsageQuery {
  sinceMs: number;
  untilMs: number;
  period: UsagePeriod;
  subject?: UsageSubject;
  user?: string;
  project?: string;
}

/** What was consumed and held: by each user in each project by the quarter of an hour, and by each job in all. */
export class UsageStore {
  private readonly addToBucket: Statement<[object]>;
  private readonly addToJob: Statement<[object]>;

  constructor(private readonly database: Database) {
    this.addToBucket = database.prepare(
      `INSERT INTO usage (at_ms, user, project, ${COLUMNS}) VALUES (@bucketMs, @user, @project, ${VALUES})
       ON CONFLICT DO UPDATE SET ${ADDITIONS}`,
    );
    this.addToJob = database.prepare(
      `INSERT INTO job_usage (job_id, user, project, first_at_ms, last_at_ms, ${COLUMNS})
       VALUES (@jobId, @user, @project, @bucketMs, @bucketMs, ${VALUES})
       ON CONFLICT DO UPDATE SET last_at_ms = @bucketMs, ${ADDITIONS}`,
    );
  }

  add(atMs: number, payer: Payer, amounts: UsageAmounts): void {
    // A key cannot hold a null, so the empty name stands for no project.
    const row = { bucketMs: bucketOf(atMs), ...payer, project: payer.project ?? "", ...amounts };
    this.addToBucket.run(row);
    if (payer.jobId !== null) this.addToJob.run(row);
  }

  /** A quarter of an hour counts if any of it lies in the range, and so does all of a job that ran in one. */
  report({ sinceMs, untilMs, period, subject = "user", user, project }: UsageQuery): UsageRow[] {
    const parameters = { from: bucketOf(sinceMs), untilMs, user: user ?? null, project: project ?? null };
    if (subject === "job") return (this.database.prepare(this.jobsQuery()).all(parameters) as UsageRow[]).reverse();
    const who = subject === "user" ? "user" : "NULL AS user, nullif(project, '') AS project";
    return this.database
      .prepare(
        `SELECT ${who}, ${FIRST_DAY_OF[period]} AS period, ${eachAmount((column, key) => `sum(${column}) AS ${key}`)}
         FROM usage AS spent WHERE at_ms >= @from AND at_ms < @untilMs AND ${MATCHES}
         GROUP BY period, spent.${subject} ORDER BY period, spent.${subject}`,
      )
      .all(parameters) as UsageRow[];
  }

  expire(beforeMs: number): void {
    this.database.prepare("DELETE FROM usage WHERE at_ms < ?").run(beforeMs);
    this.database.prepare("DELETE FROM job_usage WHERE last_at_ms < ?").run(bucketOf(beforeMs));
  }

  private jobsQuery(): string {
    return `SELECT spent.user, nullif(project, '') AS project, job_id AS job, name, NULL AS period,
        ${eachAmount((column, key) => `${column} AS ${key}`)}
      FROM job_usage AS spent LEFT JOIN jobs ON jobs.id = job_id
      WHERE last_at_ms >= @from AND first_at_ms < @untilMs AND ${MATCHES}
      ORDER BY last_at_ms DESC, spent.rowid DESC LIMIT ${MAX_JOBS_IN_USAGE}`;
  }
}

export function bucketOf(timeMs: number): number {
  return Math.floor(timeMs / BUCKET_MS) * BUCKET_MS;
}
