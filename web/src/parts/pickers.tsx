import type { VNode } from "preact";
import { parseDuration } from "../../../src/model/units.js";
import type { Grouping } from "../charts/series.js";
import type { Address } from "../data/address.js";
import type { Range } from "../data/timeline.js";
import { type Choice, Choices } from "./basics.js";

export const LIVE_SPANS: string[] = ["1m", "5m", "15m", "1h"];
export const LIVE_RANGE: Range = { lastSeconds: 300 };
export const NO_RANGE: Address["query"] = { last: undefined, since: undefined, until: undefined };

export function groupingOf({ by }: Address["query"]): Grouping {
  return by === "job" ? "job" : "user";
}

export function GroupingPicker({ by }: { by: Grouping }): VNode {
  const choices = ["user", "job"].map((one) => ({ label: `By ${one}`, query: { by: one }, isChosen: one === by }));
  return <Choices label="Grouping" choices={choices} />;
}

export function RangePicker({ range, spans, more = [] }: { range: Range; spans: string[]; more?: Choice[] }): VNode {
  const choices = spans.map((last) => ({
    label: last,
    query: { ...NO_RANGE, last },
    isChosen: "lastSeconds" in range && range.lastSeconds === parseDuration(last),
  }));
  return <Choices label="Time range" choices={[...choices, ...more]} />;
}
