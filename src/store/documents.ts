import type { Database, Statement } from "./database.js";

const COLUMNS = {
  properties: ["key", "value"],
  users: ["name", "body"],
  reservations: ["id", "body"],
  tokens: ["hash", "body"],
} as const;

/** A small table of JSON values by key. */
export class Documents<T> {
  private readonly selectOne: Statement<[string], string>;
  private readonly selectAll: Statement<[], [string, string]>;
  private readonly upsert: Statement<[string, string]>;
  private readonly remove: Statement<[string]>;

  constructor(database: Database, table: keyof typeof COLUMNS) {
    const [key, value] = COLUMNS[table];
    this.selectOne = database.prepare<[string], string>(`SELECT ${value} FROM ${table} WHERE ${key} = ?`).pluck();
    this.selectAll = database.prepare<[], [string, string]>(`SELECT ${key}, ${value} FROM ${table}`).raw();
    this.upsert = database.prepare(`INSERT OR REPLACE INTO ${table} VALUES (?, ?)`);
    this.remove = database.prepare(`DELETE FROM ${table} WHERE ${key} = ?`);
  }

  get(key: string): T | undefined {
    const text = this.selectOne.get(key);
    return text === undefined ? undefined : JSON.parse(text);
  }

  all(): Map<string, T> {
    return new Map(this.selectAll.all().map(([key, text]) => [key, JSON.parse(text)]));
  }

  set(key: string, value: T): void {
    this.upsert.run(key, JSON.stringify(value));
  }

  delete(key: string): void {
    this.remove.run(key);
  }
}
