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
  const paths = readdirSync(packagePath("src"), { recursive: true, encoding: "utf8" });
  const files = paths.filter((path) => /\/.*\.ts$/.test(path));
  expect(new Set(files.map(folderOf))).toEqual(new Set(rows.keys()));

  // The library's front, directly in src/, is for the command line alone.
  const rowOf = (path: string) => rows.get(folderOf(path)) ?? 1;
  const wrongWay = files.flatMap((file) =>
    [...readFileSync(packagePath(`src/${file}`), "utf8").matchAll(/(?:from |import[ (])"(\.[^"]+)"/g)]
      .map(([, specifier]) => join(dirname(file), specifier!))
      .filter((target) => folderOf(target) !== folderOf(file) && rowOf(target) <= rowOf(file))
      .map((target) => `${file} imports ${target}`),
  );
  expect(wrongWay).toEqual([]);
});

// A helper is loaded once for all the files that share a process, so its clean-up would follow only the first of them.
test("no test helper makes a scratch folder or registers a hook as it is imported", () => {
  const paths = readdirSync(packagePath("test"), { recursive: true, encoding: "utf8" });
  const helpers = paths.filter((path) => /(?<!\.test|support\/setup)\.ts$/.test(path));
  const onImport = /^((export )?const .* = )?(scratchFolder|(before|after)(All|Each))\(/m;
  expect(helpers).toContain("advise/support.ts");
  expect(helpers.filter((path) => onImport.test(readFileSync(packagePath(`test/${path}`), "utf8")))).toEqual([]);
});
