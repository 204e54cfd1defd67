import { randomInt } from "node:crypto";
import type { JobState } from "../model/job.js";
import { commitDurably, type Database, type Statement } from "./database.js";
import { Documents } from "./documents.js";
import type { JobRecord, Launch, Submission } from "./records.js";

export interface NewSubmission {
  submission: Submission;
  launch: Launch;
  jobs: JobRecord[];
}

export interface JobFilter {
  user?: string;
  state?: JobState;
  /** Only jobs with a lower number, for paging. */
  before?: number;
  limit: number;
}

interface Row {
  submission_id: string;
  body: string;
}

// No letters that read as digits, and no vowels to spell words with.
const PREFIX_LETTERS = "bcdfghjkmnpqrstvwxz";
const PREFIX_CHARACTERS = `${PREFIX_LETTERS}23456789`;

/** Jobs in SQLite. Every query is by index, so none slows down as the history grows. */
export class JobStore {
  /** Drawn once for each home, so that ids stay unique when machines join a pool. */
  readonly idPrefix: string;
  private readonly properties: Documents<number | string>;
  private readonly statements: Map<string, Statement<unknown[]>> = new Map();

  constructor(private readonly database: Database) {
    this.properties = new Documents(database, "properties");
    const drawn = [PREFIX_LETTERS, PREFIX_CHARACTERS, PREFIX_CHARACTERS, PREFIX_CHARACTERS]
      .map((characters) => characters[randomInt(characters.length)])
      .join("");
    this.idPrefix = (this.properties.get("idPrefix") as string | undefined) ?? drawn;
    if (this.idPrefix === drawn) this.properties.set("idPrefix", drawn);
  }

  get nextNumber(): number {
    return (this.properties.get("nextJobNumber") as number | undefined) ?? 1;
  }

  /** All or nothing, and on disk when it returns. */
  insert(submissions: readonly NewSubmission[]): void {
    commitDurably(this.database, () => {
      let nextNumber = this.nextNumber;
      for (const { submission, launch, jobs } of submissions) {
        this.sql("INSERT INTO submissions VALUES (?, ?, ?)").run(
          submission.id,
          JSON.stringify(submission),
          JSON.stringify(launch),
        );
        for (const job of jobs) {
          this.sql("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, NULL, ?)").run(
            job.number,
            job.id,
            submission.id,
            submission.user,
            job.state,
            bodyOf(job),
          );
          nextNumber = Math.max(nextNumber, job.number + 1);
        }
      }
      this.properties.set("nextJobNumber", nextNumber);
    });
  }

  update(jobs: Iterable<JobRecord>): void {
    this.database.transaction(() => {
      for (const job of jobs) {
        this.sql("UPDATE jobs SET state = ?, ended_at_ms = ?, body = ? WHERE number = ?").run(
          job.state,
          job.endedAtMs,
          bodyOf(job),
          job.number,
        );
        if (job.endedAtMs === null) continue;
        this.sql(
          `UPDATE submissions SET launch = NULL WHERE id = @id
           AND NOT EXISTS (SELECT 1 FROM jobs WHERE submission_id = @id AND ended_at_ms IS NULL)`,
        ).run({ id: job.submission.id });
      }
    })();
  }

  launchOf(submission: Submission): Launch {
    return JSON.parse(this.sql("SELECT launch FROM submissions WHERE id = ?").pluck().get(submission.id) as string);
  }

  active(): JobRecord[] {
    return this.select("INDEXED BY jobs_by_end WHERE ended_at_ms IS NULL ORDER BY number");
  }

  /** The job with this id, or every task of the array with it. */
  named(id: string): JobRecord[] {
    return this.select("WHERE id = @id OR submission_id = @id ORDER BY number", { id });
  }

  has(id: string): boolean {
    return this.sql("SELECT 1 FROM jobs WHERE id = @id OR submission_id = @id LIMIT 1").get({ id }) !== undefined;
  }

  endedAtMs(id: string): number | null | undefined {
    return this.sql("SELECT ended_at_ms FROM jobs WHERE id = ?").pluck().get(id) as number | null | undefined;
  }

  idOfNumber(number: number): string | undefined {
    return this.sql("SELECT id FROM jobs WHERE number = ?").pluck().get(number) as string | undefined;
  }

  /** The newest jobs that match, oldest first. */
  list({ user, state, before = Number.MAX_SAFE_INTEGER, limit }: JobFilter): JobRecord[] {
    const tests = ["number < @before", ...(user ? ["user = @user"] : []), ...(state ? ["state = @state"] : [])];
    return this.select(`WHERE ${tests.join(" AND ")} ORDER BY number DESC LIMIT @limit`, {
      user,
      state,
      before,
      limit,
    }).reverse();
  }

  endedBefore(timeMs: number, limit: number): JobRecord[] {
    return this.select("WHERE ended_at_ms < ? ORDER BY ended_at_ms LIMIT ?", timeMs, limit);
  }

  delete(jobs: readonly JobRecord[]): void {
    this.database.transaction(() => {
      for (const job of jobs) {
        this.sql("DELETE FROM jobs WHERE number = ?").run(job.number);
        this.sql(
          "DELETE FROM submissions WHERE id = @id AND NOT EXISTS (SELECT 1 FROM jobs WHERE submission_id = @id)",
        ).run({ id: job.submission.id });
      }
    })();
  }

  private select(clauses: string, ...parameters: unknown[]): JobRecord[] {
    const rows = this.sql(`SELECT submission_id, body FROM jobs ${clauses}`).all(...parameters) as Row[];
    const submissions = new Map<string, Submission>();
    return rows.map(({ submission_id: id, body }) => {
      if (!submissions.has(id)) {
        submissions.set(
          id,
          JSON.parse(this.sql("SELECT body FROM submissions WHERE id = ?").pluck().get(id) as string),
        );
      }
      return { ...JSON.parse(body), submission: submissions.get(id) };
    });
  }

  private sql(text: string): Statement<unknown[]> {
    if (!this.statements.has(text)) this.statements.set(text, this.database.prepare(text));
    return this.statements.get(text)!;
  }
}

function bodyOf(job: JobRecord): string {
  return JSON.stringify({ ...job, submission: undefined });
}
