import { spawnSync } from "node:child_process";
import type { TestContext } from "vitest";

export function findProgram(name: string): string | null {
  const found = spawnSync("sh", ["-c", 'command -v "$1"', "sh", name], { encoding: "utf8" });
  return found.status === 0 ? found.stdout.trim() : null;
}

/** Skips the test and says why when something it needs is absent. In CI that is a failure. */
export function need(context: Pick<TestContext, "skip">, present: unknown, what: string): void {
  if (present) return;
  if (process.env.CI) throw new Error(`CI must provide ${what}`);
  context.skip(`needs ${what}`);
}

export function needPrograms(context: Pick<TestContext, "skip">, ...names: string[]): void {
  for (const name of names) need(context, findProgram(name), `${name} on PATH`);
}

/** The Python that has the libraries which the client tests drive. */
export const TEST_PYTHON: string = process.env.FAIRWARP_TEST_PYTHON ?? "python3";

export function needPythonLibrary(context: Pick<TestContext, "skip">, name: string): void {
  const probe = `import importlib.util, sys; sys.exit(importlib.util.find_spec("${name}") is None)`;
  need(context, spawnSync(TEST_PYTHON, ["-c", probe]).status === 0, `${name} in FAIRWARP_TEST_PYTHON`);
}
