import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PRICES_CSV } from "../../bench/support/made-up-cloud.js";
import { readHistory } from "../../src/advise/history.js";
import { readPrices } from "../../src/advise/prices.js";
import { scratchFolder } from "../support/scratch.js";

const folder = scratchFolder();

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
