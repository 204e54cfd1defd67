// A backup is the database as it stood at one moment, with the configuration and the logs in tables of their own.
import { randomBytes } from "node:crypto";
import {
  chmodSync,
  closeSync,
  copyFileSync,
  existsSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import Sqlite from "better-sqlite3";
import type { Home } from "../host/home.js";
import { isPlaced } from "../jobs/record.js";
import { transition } from "../jobs/transition.js";
import { codeOf, InputError, RefusedError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { now } from "../queue/clock.js";
import { type Database, isDamage, openDatabase } from "../store/database.js";
import { Documents } from "../store/documents.js";
import { JobStore } from "../store/jobs.js";

const BACKUP_FORMAT = 1;
/** A restore writes nothing else, whatever the backup says. */
const RESTORED_PATH = /^(config\.yaml|logs\/[\w-]+\/\d+\.v1\.log)$/;

export interface BackupSummary {
  takenAt: string;
  jobs: number;
  queued: number;
  /** Those that had processes at that moment. A restore calls them lost. */
  running: number;
}

function summaryOf(database: Database, takenAtMs: number): BackupSummary {
  const count = (states: string): number =>
    database.prepare(`SELECT count(*) FROM jobs ${states}`).pluck().get() as number;
  const [jobs, queued] = [count(""), count("WHERE state = 'queued'")];
  return {
    takenAt: new Date(takenAtMs).toISOString(),
    jobs,
    queued,
    running: count("WHERE state IN ('running', 'paused')"),
  };
}

/** Makes a file whole under another name, so that a failure leaves what was there before. */
function throughDraft<T>(path: string, write: (draft: string) => T): T {
  const draft = `${path}.${randomBytes(4).toString("hex")}.draft`;
  // It holds the environments of queued jobs, so only its owner may read it.
  closeSync(openSync(draft, "wx", 0o600));
  try {
    const result = write(draft);
    const descriptor = openSync(draft, "r");
    fsyncSync(descriptor);
    closeSync(descriptor);
    renameSync(draft, path);
    return result;
  } finally {
    for (const suffix of ["", "-wal", "-shm", "-journal"]) rmSync(draft + suffix, { force: true });
  }
}

/** Logs come and go while a daemon runs. */
function unlessGone<T>(read: () => T): T | null {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === "ENOENT") return null;
    throw error;
  }
}

function logPathsOf(home: Home): string[] {
  const list = (folder: string): string[] =>
    (unlessGone(() => readdirSync(join(home.path, folder))) ?? []).map((name) => join(folder, name));
  return list("logs").flatMap(list);
}

/** It only reads the home, so the daemon may be running or not, and is not held up. */
export function backUp(home: Home, path: string, withLogs: boolean): BackupSummary {
  if (!existsSync(home.database)) throw new RefusedError(`There is nothing to back up: ${home.path} has no database.`);
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`${quoted(path)} is a folder. Name a file, such as ${quoted(join(path, "fairwarp.bak"))}.`);
  if (!existsSync(dirname(path))) throw new InputError(`There is no folder ${quoted(dirname(path))}.`);
  if (existsSync(path) && !isBackup(path))
    throw new RefusedError(`${quoted(path)} exists and is no backup, so it is left alone. Choose another name.`);
  return throughDraft(path, (draft) => {
    const live = new Sqlite(home.database, { readonly: true });
    const takenAtMs = Date.now();
    live.prepare("VACUUM INTO ?").run(draft);
    live.close();
    const copy = new Sqlite(draft);
    copy.exec(
      "CREATE TABLE backup (format INTEGER, taken_at_ms INTEGER); CREATE TABLE backup_files (path TEXT, bytes BLOB)",
    );
    copy.transaction(() => {
      copy.prepare("INSERT INTO backup VALUES (?, ?)").run(BACKUP_FORMAT, takenAtMs);
      const insert = copy.prepare("INSERT INTO backup_files VALUES (?, ?)");
      for (const file of ["config.yaml", ...(withLogs ? logPathsOf(home) : [])]) {
        const bytes = unlessGone(() => readFileSync(join(home.path, file)));
        if (bytes) insert.run(file, bytes);
      }
    })();
    const summary = summaryOf(copy, takenAtMs);
    copy.close();
    return summary;
  });
}

/** Null for a file that is no backup. */
function readHeader(path: string): { format: number; takenAtMs: number } | null {
  let backup: Database | undefined;
  try {
    backup = new Sqlite(path, { readonly: true, fileMustExist: true });
    return backup.prepare("SELECT format, taken_at_ms AS takenAtMs FROM backup").get() as ReturnType<typeof readHeader>;
  } catch (error) {
    if (isDamage(error) || codeOf(error) === "SQLITE_ERROR" || codeOf(error) === "SQLITE_CANTOPEN") return null;
    throw error;
  } finally {
    backup?.close();
  }
}

function isBackup(path: string): boolean {
  return Boolean(readHeader(path));
}

/** The caller must hold the home's lock. With `drain`, no job starts until an administrator has looked at the queue. */
export function restore(home: Home, path: string, drain: boolean): BackupSummary {
  const header = statSync(path, { throwIfNoEntry: false })?.isFile() && readHeader(path);
  if (!header)
    throw new InputError(`${quoted(path)} is missing, damaged, or no backup. Make one with \`fairwarp backup FILE\`.`);
  if (header.format > BACKUP_FORMAT)
    throw new RefusedError(`${quoted(path)} was made by a newer Fairwarp. Upgrade Fairwarp.`);
  if (existsSync(home.database)) {
    throw new RefusedError(
      `${home.path} has a database already, which is left alone. Move the folder away, or set another FAIRWARP_HOME.`,
    );
  }
  return throughDraft(home.database, (draft) => {
    copyFileSync(path, draft);
    chmodSync(draft, 0o600);
    const database = openDatabase(draft);
    try {
      if (database.pragma("quick_check", { simple: true }) !== "ok")
        throw new InputError(`${quoted(path)} is damaged.`);
      const summary = summaryOf(database, header.takenAtMs);
      unpackFiles(database, home);
      database.transaction(() => settleRuns(database, drain))();
      database.exec("DROP TABLE backup; DROP TABLE backup_files; VACUUM");
      return summary;
    } finally {
      database.close();
    }
  });
}

function unpackFiles(database: Database, home: Home): void {
  const files = database.prepare("SELECT path, bytes FROM backup_files").iterate();
  for (const { path, bytes } of files as Iterable<{ path: string; bytes: Buffer }>) {
    const target = join(home.path, path);
    // A configuration that the new home has been given already stands.
    if (!RESTORED_PATH.test(path) || existsSync(target)) continue;
    mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
    writeFileSync(target, bytes, { mode: 0o600 });
  }
}

/** A job that was running has most likely finished since, so it must not be taken for one that never began. */
function settleRuns(database: Database, drain: boolean): void {
  const store = new JobStore(database);
  const own = store.active().filter((job) => isPlaced(job) && (job.pool?.owner ?? store.idPrefix) === store.idPrefix);
  store.write(own.map((job) => transition(job, { kind: "restored" }, now()).job));
  if (drain) new Documents(database, "properties").set("drain", { reason: "restored from a backup" });
}
