import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Executor, RunTerms } from "../../src/executor/executor.js";

export function termsOf(id: string, changes: Partial<RunTerms> = {}): RunTerms {
  const limits = { targetRate: null, maxRate: null, maxCpus: null, reservation: null };
  return { id, group: null, groupWeight: 1, weight: 1, ...limits, ...changes };
}

export function hooksOf(folder: string, id: string) {
  const hooks = { gpuUuids: [], gpuMemoryBytes: null, frames: false, profiling: false };
  return { id, runDirectory: join(folder, `run-${id}`), owner: null, ...hooks };
}

/** Makes the run's folders and starts it. */
export function startRun(executor: Executor, folder: string, id: string, command: string[], changes = {}) {
  const { terms = {}, ...launch }: { terms?: Partial<RunTerms> } = changes;
  const hooks = hooksOf(folder, id);
  mkdirSync(hooks.runDirectory, { recursive: true });
  executor.start(
    {
      id,
      runDirectory: hooks.runDirectory,
      command: command.map((word) => Buffer.from(word)),
      environment: [Buffer.from(`PATH=${process.env.PATH}`)],
      cwd: Buffer.from(folder),
      umask: 0o022,
      owner: null,
      logDirectory: hooks.runDirectory,
      logLimitBytes: 1e6,
      stdoutPath: null,
      stderrPath: null,
      appendOutput: false,
      attached: false,
      memoryLimitBytes: null,
      ...launch,
    },
    hooks,
    termsOf(id, terms),
  );
}
