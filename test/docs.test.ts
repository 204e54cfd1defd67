import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../src/host/install.js";

const PAGES = [
  packagePath("README.md"),
  ...readdirSync(packagePath("docs"), { recursive: true })
    .filter((path) => path.endsWith(".md"))
    .map((path) => packagePath(`docs/${path}`)),
];

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page: string) {
  const headings = readFileSync(page, "utf8").matchAll(/^#+ (.*)$/gm);
  return [...headings].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function linksOf(page: string) {
  const links = readFileSync(page, "utf8").matchAll(/\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)/g);
  return [...links].map(([text, path, anchor]) => ({ text, anchor, target: path ? join(dirname(page), path) : page }));
}

test("every link in the manual leads to a file, and to a heading that it has", () => {
  const broken = PAGES.flatMap((page) =>
    linksOf(page)
      .filter(({ target, anchor }) => !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor)))
      .map(({ text }) => `${relative(packagePath(""), page)}: ${text}`),
  );
  expect(broken).toEqual([]);
});

test("every page is listed by the README or by the first page of its part", () => {
  const listed = PAGES.filter((page) => page.endsWith("README.md")).flatMap(linksOf);
  expect(PAGES.slice(1).filter((page) => !listed.some(({ target }) => target === page))).toEqual([]);
});
