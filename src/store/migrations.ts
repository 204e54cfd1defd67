import type Sqlite from "better-sqlite3";
import { jobFromFormat1, submissionFromFormat1 } from "../jobs/format-1.js";

/** The SQL functions that the steps call. */
export function defineMigrationFunctions(database: Sqlite.Database): void {
  database.function("job_from_format_1", (body) => JSON.stringify(jobFromFormat1(JSON.parse(body))));
  database.function("submission_from_format_1", (body) => JSON.stringify(submissionFromFormat1(JSON.parse(body))));
}

/** Step N takes a database from format N to N + 1. A released step never changes: add another. */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE properties (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

  -- What the tasks of an array share. The launch holds the environment, and is erased when the last of them ends.
  CREATE TABLE submissions (id TEXT PRIMARY KEY, body TEXT NOT NULL, launch TEXT);

  -- Numbers may repeat once machines have joined a pool, so the position gives the order.
  CREATE TABLE jobs (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    number INTEGER NOT NULL,
    submission_id TEXT NOT NULL REFERENCES submissions (id),
    user TEXT NOT NULL,
    state TEXT NOT NULL,
    ended_at_ms INTEGER,
    body TEXT NOT NULL
  );
  CREATE INDEX jobs_by_submission ON jobs (submission_id, ended_at_ms);
  CREATE INDEX jobs_by_number ON jobs (number);
  CREATE INDEX jobs_by_user ON jobs (user, position);
  CREATE INDEX jobs_by_state ON jobs (state, position);
  CREATE INDEX jobs_by_end ON jobs (ended_at_ms);

  CREATE TABLE users (name TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE reservations (id TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE tokens (hash TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;

  CREATE TABLE usage (
    at_ms INTEGER NOT NULL,
    user TEXT NOT NULL,
    cpu_seconds REAL NOT NULL,
    gpu_seconds REAL NOT NULL,
    reserved_cpu_seconds REAL NOT NULL,
    reserved_gpu_seconds REAL NOT NULL,
    PRIMARY KEY (at_ms, user)
  ) WITHOUT ROWID;

  CREATE TABLE samples (
    step_seconds INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (step_seconds, at_ms)
  );

  CREATE TABLE events (at_ms INTEGER NOT NULL, kind TEXT NOT NULL, job_id TEXT, text TEXT NOT NULL);
  CREATE INDEX events_by_time ON events (at_ms);
  `,
  `
  ALTER TABLE jobs ADD COLUMN name TEXT NOT NULL DEFAULT '';
  UPDATE jobs SET name = body ->> '$.settings.name', body = job_from_format_1(body);
  UPDATE submissions SET body = submission_from_format_1(body);
  CREATE INDEX jobs_by_name ON jobs (name, position);
  -- A search has to look at every job, and here it can without reading their bodies.
  CREATE INDEX jobs_for_search ON jobs (position, id, name, user, state);
  `,
];
