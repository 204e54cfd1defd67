import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { PRICES_CSV } from "../../bench/support/made-up-cloud.js";
import { readHistory } from "../../src/advise/history.js";
import { readPrices } from "../../src/advise/prices.js";

const folder = mkdtempSync(join(tmpdir(), "fairwarp-advise-"));
afterAll(() => rmSync(folder, { recursive: true }));

/** A path in a scratch folder, holding the text if there is one. */
export function file(name, text?) {
  const path = join(folder, name);
  if (text !== undefined) writeFileSync(path, text);
  return path;
}

export const prices = readPrices(file("prices.csv", PRICES_CSV));
export const types = [...prices.types.values()];

export function historyOf(csv) {
  return readHistory(file("history.csv", csv), prices);
}
