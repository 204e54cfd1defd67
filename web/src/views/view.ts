import type { Overview } from "../../../src/model/overview.js";
import type { Address } from "../data/address.js";

export interface ViewProps {
  overview: Overview;
  query: Address["query"];
}
