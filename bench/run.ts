// npm run bench                      every benchmark that needs no data
// npm run bench -- --data FILE       and those that do: the file has a line "NAME PATH…" for each
// npm run bench -- NAME [PATH…]      one of them
// npm run bench -- --list
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { cpus } from "node:os";
import type { Benchmark, Figure } from "./support/benchmark.js";

const SUFFIX = ".bench.ts";

function meetsTarget({ value, atMost = Infinity, atLeast = -Infinity }: Figure): boolean {
  return value <= atMost && value >= atLeast;
}

function describe(figure: Figure): string {
  const bounds = [
    ...(figure.atLeast === undefined ? [] : [`at least ${figure.atLeast}`]),
    ...(figure.atMost === undefined ? [] : [`at most ${figure.atMost}`]),
  ];
  const verdict = bounds.length === 0 ? "" : `  (${bounds.join(", ")}: ${meetsTarget(figure) ? "met" : "MISSED"})`;
  return `  ${figure.name}: ${Number(figure.value.toPrecision(5))} ${figure.unit}${verdict}`;
}

async function load(name: string): Promise<Benchmark> {
  return ((await import(`./${name}${SUFFIX}`)) as { benchmark: Benchmark }).benchmark;
}

async function runOne(name: string, paths: string[]): Promise<void> {
  const benchmark = await load(name);
  console.log(`\n${name}: ${benchmark.about}`);
  if (benchmark.data && paths.length === 0)
    return console.log(`  needs data: npm run bench -- ${name} ${benchmark.data}`);
  console.log(`  on ${cpus().length} cores of ${cpus()[0]?.model}, Node ${process.version}`);
  await benchmark.run((figure) => {
    console.log(describe(figure));
    if (!meetsTarget(figure)) process.exitCode = 1;
  }, paths);
}

/** Each in a process of its own, so that none warms up, or takes down, the next. */
function runAll(dataFile: string | undefined): void {
  const lines = dataFile ? readFileSync(dataFile, "utf8").split("\n") : [];
  const commands = lines.map((line) => line.trim().split(/\s+/));
  const shortOf = names.filter((name) => {
    const args = commands.find(([first]) => first === name) ?? [name];
    return (
      spawnSync(process.execPath, [...process.execArgv, process.argv[1]!, ...args], { stdio: "inherit" }).status !== 0
    );
  });
  console.log(
    shortOf.length === 0 ? "\nEvery target was met." : `\nMissed a target, or failed: ${shortOf.join(", ")}.`,
  );
  if (shortOf.length > 0) process.exitCode = 1;
}

const names: string[] = readdirSync(new URL(".", import.meta.url))
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length));
const [chosen, ...paths]: string[] = process.argv.slice(2);
if (chosen === undefined || chosen === "--data") {
  runAll(paths[0]);
} else if (chosen === "--list") {
  for (const name of names) {
    const { about, data } = await load(name);
    console.log(`${name}${data ? ` ${data}` : ""}\n  ${about}`);
  }
} else if (names.includes(chosen)) {
  await runOne(chosen, paths);
} else {
  console.error(`No benchmark is called "${chosen}". There are: ${names.join(", ")}.`);
  process.exitCode = 2;
}
