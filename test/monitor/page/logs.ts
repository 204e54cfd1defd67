import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { eventually, it } from "./support.js";

/** The bytes with which tqdm redraws a bar, and one nested in it. */
const bars = (step: number) => `\router ${step} |${"█".repeat(20)}|\n\rinner ${step} |${"█".repeat(20)}|\x1b[A`;
const repeated = (count: number, textOf: (step: number) => string) =>
  Array.from({ length: count }, (_, at) => textOf(at + 1)).join("");

it("shows a log as a terminal would, and loads, searches and downloads its earlier part", async ({ tab, lab }) => {
  const output = `${repeated(1500, (step) => `line ${step}\n`)}\x1b[31mred\x1b[0m\n${repeated(5000, bars)}`;
  lab.write("output", output);
  const id = await lab.submit("cat output; until [ -e finish ]; do sleep 0.1; done; printf '\\rOUTER\\n\\ndone\\n'");
  await tab.signIn(lab);
  await tab.open(lab, `/jobs/${id}`);
  const lastLines = (expected: unknown[]) =>
    eventually(async () => expect((await tab.texts(".log > div")).slice(-expected.length)).toEqual(expected));
  const [outer, inner] = ["outer", "inner"].map((name) => `${name} 5000 |${"█".repeat(20)}|`);
  await lastLines(["line 1500", "red", outer, inner]);
  const red = tab.page.locator(".log span", { hasText: "red" });
  expect(await red.evaluate((span) => getComputedStyle(span).color)).toBe("rgb(255, 123, 114)");
  lab.write("finish", "");
  await lastLines(["red", outer.replace("outer", "OUTER"), inner, "done"]);

  expect(await tab.texts(".log > div")).not.toContain("line 77");
  await tab.page.getByLabel("Search the log").fill("LINE 77");
  await tab.see("Match 11 of 11");
  await tab.press("Next");
  await eventually(async () => expect(await tab.texts(".log .chosen")).toEqual(["line 77"]));
  await tab.page.getByLabel("Search the log").fill("");
  await tab.press("Load earlier output");
  await eventually(async () => expect((await tab.texts(".log > div"))[0]).toBe("line 1"));
  expect(await tab.button("Load earlier output").count()).toBe(0);

  const [download] = await Promise.all([tab.page.waitForEvent("download"), tab.press("Download")]);
  expect(download.suggestedFilename()).toBe(`${id}.log`);
  expect(readFileSync(await download.path(), "utf8") === `${output}\rOUTER\n\ndone\n`).toBe(true);

  await tab.open(lab, `/jobs/${await lab.submit("echo elsewhere", { output: "out.txt" })}`);
  await tab.see(`Its output goes to the file ${lab.work}/out.txt`);
});
