// npm run bench                      every benchmark that needs no data
// npm run bench -- NAME [PATH…]      one of them, with the paths of its public data
// npm run bench -- --list
import { readdirSync } from "node:fs";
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

const [chosen, ...paths]: string[] = process.argv.slice(2);
const names: string[] = readdirSync(new URL(".", import.meta.url))
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length));
const listing: boolean = chosen === "--list";
if (chosen && !listing && !names.includes(chosen)) {
  console.error(`No benchmark is called "${chosen}". There are: ${names.join(", ")}.`);
  process.exit(2);
}

console.log(`${cpus().length} cores of ${cpus()[0]?.model}, Node ${process.version}`);
for (const name of chosen && !listing ? [chosen] : names) {
  const { benchmark } = (await import(`./${name}${SUFFIX}`)) as { benchmark: Benchmark };
  console.log(`\n${name}: ${benchmark.about}`);
  if (benchmark.data && paths.length === 0) {
    console.log(`  needs data: npm run bench -- ${name} ${benchmark.data}`);
  } else if (!listing) {
    await benchmark.run((figure) => {
      console.log(describe(figure));
      if (!meetsTarget(figure)) process.exitCode = 1;
    }, paths);
  }
}
