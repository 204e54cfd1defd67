import { closeSync, openSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { codeOf, messageOf, RefusedError } from "../model/errors.js";
import { defineMigrationFunctions, MIGRATIONS } from "./migrations.js";

export type Database = Sqlite.Database;
export type Statement<Parameters extends unknown[], Row = unknown> = Sqlite.Statement<Parameters, Row>;

/** Throws if SQLite's native part is missing, or was built for another Node. */
export function loadSqlite(): void {
  new Sqlite().close();
}

/** Opens the database, creating it or bringing it up to today's format. */
export function openDatabase(path: string): Database {
  // SQLite gives its side files the database's mode, and they hold jobs' environments.
  if (path !== ":memory:") closeSync(openSync(path, "a", 0o600));
  const database = new Sqlite(path);
  try {
    migrate(database);
    database.pragma("journal_mode = WAL");
    database.pragma("synchronous = NORMAL");
    database.pragma("secure_delete = ON");
    database.pragma("cache_size = -2000");
    database.pragma("journal_size_limit = 8388608");
    return database;
  } catch (error) {
    database.close();
    throw cannotOpen(path, error);
  }
}

export function cannotOpen(path: string, error: unknown): RefusedError {
  return new RefusedError(
    `Cannot open the database ${path}: ${isDamage(error) ? describeDamage(error) : messageOf(error)}`,
  );
}

function migrate(database: Database): void {
  const format = database.pragma("user_version", { simple: true }) as number;
  if (format > MIGRATIONS.length) {
    throw new Error(`its format is ${format}, and this Fairwarp reads up to ${MIGRATIONS.length}. Upgrade Fairwarp.`);
  }
  if (format === MIGRATIONS.length) return;
  defineMigrationFunctions(database);
  database.transaction(() => {
    for (const step of MIGRATIONS.slice(format)) database.exec(step);
    database.pragma(`user_version = ${MIGRATIONS.length}`);
  })();
}

/** Commits so that the change survives a power cut. Other commits survive only a crash of the daemon, and cost no sync. */
export function commitDurably<T>(database: Database, change: () => T): T {
  database.pragma("synchronous = FULL");
  try {
    return database.transaction(change)();
  } finally {
    database.pragma("synchronous = NORMAL");
  }
}

export function isStorageError(error: unknown): boolean {
  return error instanceof Sqlite.SqliteError;
}

export function isDamage(error: unknown): boolean {
  return /^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error) ?? "");
}

export function describeDamage(error: unknown): string {
  return `it is damaged (${messageOf(error)}). Restore a backup, or salvage it with the .recover command of sqlite3.`;
}
