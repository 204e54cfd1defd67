import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../src/host/install.js";

/** Each folder of src/ with its row in the manual's table, counted from the top. */
function documentedRows(): Map<string, number> {
  const page = readFileSync(packagePath("docs/architecture.md"), "utf8");
  const table = page.split("\n\n").find((block) => block.startsWith("| `src/` |"))!;
  const rows = table.split("\n").slice(2);
  return new Map(rows.flatMap((line, row) => (line.split("|")[1]!.match(/\w+/g) ?? []).map((name) => [name, row])));
}

const folderOf = (path: string) => path.split("/")[0]!;

test("imports point down the table in docs/architecture.md", () => {
  const rows = documentedRows();
  const files = [...sourceFiles()].filter(([path]) => path.includes("/"));
  expect(new Set(files.map(([path]) => folderOf(path)))).toEqual(new Set(rows.keys()));

  // The library's front, directly in src/, is for the command line alone.
  const rowOf = (path: string) => rows.get(folderOf(path)) ?? 1;
  const wrongWay = files.flatMap(([file, text]) =>
    importsOf(file, text)
      .filter((target) => folderOf(target) !== folderOf(file) && rowOf(target) <= rowOf(file))
      .map((target) => `${file} imports ${target}`),
  );
  expect(wrongWay).toEqual([]);
});

function sourceFiles(): Map<string, string> {
  const paths = readdirSync(packagePath("src"), { recursive: true, encoding: "utf8" });
  return new Map(
    paths
      .filter((path) => path.endsWith(".ts"))
      .map((path) => [path, readFileSync(packagePath(`src/${path}`), "utf8")]),
  );
}

function importsOf(file: string, text: string): string[] {
  const specifiers = [...text.matchAll(/(?:from |import[ (])"(\.[^"]+)\.js"/g)];
  return specifiers.map(([, specifier]) => `${join(dirname(file), specifier!)}.ts`);
}

test("no files import each other in a circle, types included", () => {
  const files = sourceFiles();
  const cleared = new Set<string>();
  const circles: string[] = [];
  const visit = (file: string, path: string[]) => {
    if (path.includes(file)) return void circles.push([...path.slice(path.indexOf(file)), file].join(" > "));
    if (cleared.has(file)) return;
    for (const target of importsOf(file, files.get(file) ?? "")) visit(target, [...path, file]);
    cleared.add(file);
  };
  for (const file of files.keys()) visit(file, []);
  expect(circles).toEqual([]);
});

test("the daemon's folder stays only wiring", () => {
  const own = [...sourceFiles()].filter(([path]) => folderOf(path) === "daemon");
  expect(own.flatMap(([, text]) => text.split("\n")).length).toBeLessThan(1500);
});

// Records are read-only to the compiler, so a job's state could change elsewhere only by a new record being written.
test("only the state machine gives a job another phase or another place in its pool", () => {
  const mayMakeRecords = /^jobs\/(transitions\/.*|record|format-1)\.ts$/;
  const writers = [...sourceFiles()].filter(([, text]) =>
    /\b(phase|pool): \{|\.\.\.\w+, phase\b/.test(text.replace(/^.*\bprivate\b.*$/gm, "")),
  );
  expect(writers.length).toBeGreaterThan(0);
  expect(writers.map(([path]) => path).filter((path) => !mayMakeRecords.test(path))).toEqual([]);
  const importers = [...sourceFiles()].filter(([path, text]) =>
    importsOf(path, text).some((target) => target.startsWith("jobs/transitions/")),
  );
  expect(importers.map(([path]) => path).filter((path) => !path.startsWith("jobs/transition"))).toEqual([]);
});

// A helper is loaded once for all the files that share a process, so its clean-up would follow only the first of them.
test("no test helper makes a scratch folder or registers a hook as it is imported", () => {
  const paths = readdirSync(packagePath("test"), { recursive: true, encoding: "utf8" });
  const helpers = paths.filter((path) => /(?<!\.test|support\/setup)\.ts$/.test(path));
  const onImport = /^((export )?const .* = )?(scratchFolder|(before|after)(All|Each))\(/m;
  expect(helpers).toContain("advise/support.ts");
  expect(helpers.filter((path) => onImport.test(readFileSync(packagePath(`test/${path}`), "utf8")))).toEqual([]);
});
