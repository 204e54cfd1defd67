import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PRICES_CSV } from "../../bench/support/made-up-cloud.js";
import { readHistory } from "../../src/advise/history.js";
import { readPrices } from "../../src/advise/prices.js";
import { scratchFolder } from "../support/scratch.js";

/** The made-up cloud's prices, in a scratch folder that belongs to the calling test file. */
export function adviceFiles() {
  const folder = scratchFolder();
  /** A path in that folder, holding the text if there is one. */
  const file = (name, text?) => {
    const path = join(folder, name);
    if (text !== undefined) writeFileSync(path, text);
    return path;
  };
  const prices = readPrices(file("prices.csv", PRICES_CSV));
  const historyOf = (csv) => readHistory(file("history.csv", csv), prices);
  return { file, prices, types: [...prices.types.values()], historyOf };
}
