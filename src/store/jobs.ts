import { randomInt } from "node:crypto";
import { endedAtMsOf, type JobRecord, type Launch, type Submission, stateOf } from "../jobs/record.js";
import type { JobKind, JobState } from "../model/job.js";
import { commitDurably, type Database, type Statement } from "./database.js";
import { Documents } from "./documents.js";

export interface NewSubmission {
  submission: Submission;
  launch: Launch;
  jobs: JobRecord[];
}

export interface JobFilter {
  user?: string;
  name?: string;
  states?: readonly JobState[];
  /** Text that the id, the name or the user must contain, in either letter case. */
  search?: string;
  /** Only the jobs that had not ended by then. */
  sinceMs?: number;
  /** Only the jobs that came before, or after, the one with this id, for paging. */
  before?: string;
  after?: string;
  /** Leaves out the jobs of this kind. */
  exceptKind?: JobKind;
  limit: number;
}

const TESTS: Record<Exclude<keyof JobFilter, "limit">, string> = {
  user: "user = @user",
  name: "name = @name",
  states: "state IN (SELECT value FROM json_each(@states))",
  search: "(id LIKE @search ESCAPE '!' OR name LIKE @search ESCAPE '!' OR user LIKE @search ESCAPE '!')",
  sinceMs: "(ended_at_ms IS NULL OR ended_at_ms >= @sinceMs)",
  exceptKind: "(SELECT body ->> '$.kind' FROM submissions WHERE id = submission_id) != @exceptKind",
  before: "position < (SELECT position FROM jobs WHERE id = @before)",
  after: "position > (SELECT position FROM jobs WHERE id = @after)",
};

interface Row {
  submission_id: string;
  body: string;
}

// No letters that read as digits, and no vowels to spell words with.
const PREFIX_LETTERS = "bcdfghjkmnpqrstvwxz";
const PREFIX_CHARACTERS = `${PREFIX_LETTERS}23456789`;

/** A pool's jobs can reach a machine in any order, so theirs follows from their submission. Null means after all others. */
function positionOf({ pool, submission, number }: JobRecord): bigint | null {
  return pool && (BigInt(Math.round(submission.submittedAtMs)) << 20n) + BigInt(number % 2 ** 20);
}

/** Jobs in SQLite. Every query has an index, so none slows down as the history grows. */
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

  set nextNumber(number: number) {
    this.properties.set("nextJobNumber", number);
  }

  /** All or nothing, and on disk when it returns. */
  insert(submissions: readonly NewSubmission[]): void {
    commitDurably(this.database, () => {
      for (const { submission, launch, jobs } of submissions) {
        this.write(jobs);
        this.keepLaunch(submission, launch);
      }
      this.nextNumber = submissions.at(-1)!.jobs.at(-1)!.number + 1;
    });
  }

  /** Adds the jobs, or brings them up to date. Call it inside a transaction. */
  write(jobs: Iterable<JobRecord>): void {
    for (const job of jobs) {
      const { id, number, submission } = job;
      const endedAtMs = endedAtMsOf(job);
      const body = JSON.stringify({ ...job, submission: undefined });
      const row = { id, name: job.settings.name, state: stateOf(job), endedAtMs, body };
      const update =
        "UPDATE jobs SET name = @name, state = @state, ended_at_ms = @endedAtMs, body = @body WHERE id = @id";
      if (this.sql(update).run(row).changes === 0) {
        if (!this.has(submission.id)) {
          this.sql("INSERT INTO submissions VALUES (?, ?, NULL)").run(submission.id, JSON.stringify(submission));
        }
        this.sql(
          `INSERT INTO jobs VALUES ((SELECT @position WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE position = @position)),
             @id, @number, @submissionId, @user, @state, @endedAtMs, @body, @name)`,
        ).run({
          ...row,
          position: positionOf(job),
          number,
          submissionId: submission.id,
          user: submission.user,
        });
      }
      if (endedAtMs === null) continue;
      this.sql(
        `UPDATE submissions SET launch = NULL WHERE id = @id
           AND NOT EXISTS (SELECT 1 FROM jobs WHERE submission_id = @id AND ended_at_ms IS NULL)`,
      ).run({ id: submission.id });
    }
  }

  /** Null once its jobs have ended, and for a pool's job until this machine is about to claim it. */
  launchOf(submission: Submission): Launch | null {
    const text = this.sql("SELECT launch FROM submissions WHERE id = ?").pluck().get(submission.id);
    return typeof text === "string" ? JSON.parse(text) : null;
  }

  keepLaunch(submission: Submission, launch: Launch): void {
    this.sql("UPDATE submissions SET launch = ? WHERE id = ?").run(JSON.stringify(launch), submission.id);
  }

  active(): JobRecord[] {
    return this.select("INDEXED BY jobs_by_end WHERE ended_at_ms IS NULL ORDER BY position");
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

  /** Newest first. There are several only in a pool, whose machines have each numbered jobs of their own too. */
  idsOfNumber(number: number): string[] {
    return this.sql("SELECT id FROM jobs WHERE number = ? ORDER BY position DESC").pluck().all(number) as string[];
  }

  /** The newest jobs that match or, with `after`, the oldest. They are listed oldest first. */
  list(filter: JobFilter): JobRecord[] {
    const { states, search, after } = filter;
    const tests = Object.entries(TESTS).flatMap(([key, test]) =>
      filter[key as keyof JobFilter] === undefined ? [] : test,
    );
    // With one state, its index gives the order too.
    if (states?.length === 1) tests.push("state = @state");
    const parameters = {
      ...filter,
      state: states?.[0],
      states: JSON.stringify(states ?? []),
      search: `%${search?.replace(/[%_!]/g, "!$&")}%`,
    };
    const positions = `SELECT position FROM jobs ${search === undefined ? "" : "INDEXED BY jobs_for_search"}
      WHERE ${tests.join(" AND ") || "1"} ORDER BY position ${after === undefined ? "DESC" : "ASC"} LIMIT @limit`;
    return this.select(`WHERE position IN (${positions}) ORDER BY position`, parameters);
  }

  endedBefore(timeMs: number, limit: number, offset: number): JobRecord[] {
    return this.select("WHERE ended_at_ms < ? ORDER BY ended_at_ms LIMIT ? OFFSET ?", timeMs, limit, offset);
  }

  delete(jobs: readonly JobRecord[]): void {
    this.database.transaction(() => {
      for (const job of jobs) {
        this.sql("DELETE FROM jobs WHERE id = ?").run(job.id);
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
