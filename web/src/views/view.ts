import type { NodeStatus } from "../../../src/model/lab.js";
import type { Overview } from "../../../src/model/overview.js";
import type { Address } from "../data/address.js";

export interface ViewProps {
  overview: Overview;
  /** All the pool's machines, or this one alone. */
  nodes: NodeStatus[];
  query: Address["query"];
}
