import type Sqlite from "better-sqlite3";
import { jobFromFormat1, submissionFromFormat1 } from "../jobs/format-1.js";

const DEFAULT_USER_IN_FORMAT_1: Record<string, unknown> = {
  weight: 1,
  maxRunning: null,
  maxGpus: null,
  maxMemoryBytes: null,
  maxPriority: 0,
  guarantees: false,
};

const AMOUNTS_IN_FORMAT_2 = `
    cpu_seconds REAL NOT NULL,
    gpu_seconds REAL NOT NULL,
    reserved_cpu_seconds REAL NOT NULL,
    reserved_gpu_seconds REAL NOT NULL,
    memory_byte_seconds REAL NOT NULL,
    held_memory_byte_seconds REAL NOT NULL,
    gpu_memory_byte_seconds REAL NOT NULL,
    held_gpu_memory_byte_seconds REAL NOT NULL`;

function userFromFormat1(old: { settings: Record<string, unknown> }): object {
  const given = Object.entries(old.settings).filter(([key, value]) => value !== DEFAULT_USER_IN_FORMAT_1[key]);
  return { ...old, settings: Object.fromEntries(given) };
}

/** The SQL functions that the steps call. */
export function defineMigrationFunctions(database: Sqlite.Database): void {
  database.function("job_from_format_1", (body) => JSON.stringify(jobFromFormat1(JSON.parse(body))));
  database.function("user_from_format_1", (body) => JSON.stringify(userFromFormat1(JSON.parse(body))));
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

  -- A user now keeps only the settings that were given to them, and has the site's defaults for the rest.
  UPDATE users SET body = user_from_format_1(body);

  ALTER TABLE usage RENAME TO usage_in_format_1;
  CREATE TABLE usage (
    at_ms INTEGER NOT NULL,
    user TEXT NOT NULL,
    project TEXT NOT NULL,
    ${AMOUNTS_IN_FORMAT_2},
    PRIMARY KEY (at_ms, user, project)
  ) WITHOUT ROWID;
  INSERT INTO usage
    SELECT at_ms, user, '', cpu_seconds, gpu_seconds, reserved_cpu_seconds, reserved_gpu_seconds, 0, 0, 0, 0
    FROM usage_in_format_1;
  DROP TABLE usage_in_format_1;

  CREATE TABLE job_usage (
    job_id TEXT PRIMARY KEY,
    user TEXT NOT NULL,
    project TEXT NOT NULL,
    first_at_ms INTEGER NOT NULL,
    last_at_ms INTEGER NOT NULL,
    ${AMOUNTS_IN_FORMAT_2}
  );
  CREATE INDEX job_usage_by_time ON job_usage (last_at_ms);
  -- Format 1 knew of each job only the time that it used.
  INSERT INTO job_usage
    SELECT id, user, '', started_at_ms, coalesce(ended_at_ms, started_at_ms),
      body ->> '$.usage.cpuSeconds', body ->> '$.usage.gpuSeconds', 0, 0, 0, 0, 0, 0
    FROM (SELECT *, coalesce(body ->> '$.pastRuns[0].startedAtMs', body ->> '$.phase.run.startedAtMs') AS started_at_ms FROM jobs)
    WHERE started_at_ms IS NOT NULL
      AND coalesce(body ->> '$.pool.owner', '') IN ('', (SELECT value ->> '$' FROM properties WHERE key = 'idPrefix'));

  CREATE TABLE audit (at_ms INTEGER NOT NULL, user TEXT NOT NULL, action TEXT NOT NULL, target TEXT, details TEXT NOT NULL);
  CREATE INDEX audit_by_time ON audit (at_ms);

  CREATE TABLE outside_usage (
    at_ms INTEGER NOT NULL,
    user TEXT NOT NULL,
    program TEXT NOT NULL,
    cpu_seconds REAL NOT NULL,
    gpu_seconds REAL NOT NULL,
    peak_memory_bytes INTEGER NOT NULL,
    PRIMARY KEY (at_ms, user, program)
  ) WITHOUT ROWID;
  `,
];
