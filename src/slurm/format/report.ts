// The format language of sacct, sacctmgr and sshare: `--format=JobID,Account%-30`, in columns or with separators.
import { printable } from "../../model/text.js";
import { SlurmError } from "../failure.js";
import type { Arguments } from "../getopt.js";

const MAX_WIDTH = 10_000;

export interface ReportColumn<Row> {
  title: string;
  /** Negative to align left. */
  width: number;
  /** Other names that `--format` knows it by. */
  aliases?: readonly string[];
  /** A value that is too long ends in +, unless it is a number or this is set. */
  neverCut?: boolean;
  value(row: Row): string | number | null | undefined;
}

/** Columns that Fairwarp has nothing for. Each in the list has a width and any other names: "MaxTRES:13:MaxTRESPJ". */
export function blankColumns<Row>(list: string): ReportColumn<Row>[] {
  return list.split(/\s+/).map((item) => {
    const [title, width, ...aliases] = item.split(":");
    return { title: title!, width: Number(width), aliases, value: () => null };
  });
}

/** A name may be any start of a column's, in any case. */
export function chooseColumns<Row>(
  items: readonly string[],
  known: readonly ReportColumn<Row>[],
  complain: (name: string) => string,
): ReportColumn<Row>[] {
  const namesOf = ({ title, aliases = [] }: ReportColumn<Row>): string[] =>
    [title, ...aliases].map((name) => name.toLowerCase());
  return items.flatMap((item) => {
    const [name = "", width] = item.split("%");
    const typed = name.toLowerCase();
    if (typed === "all") return known.map((column) => sized(column, width));
    const column =
      known.find((candidate) => namesOf(candidate).includes(typed)) ??
      known.find((candidate) => typed !== "" && namesOf(candidate).some((whole) => whole.startsWith(typed)));
    if (!column) throw new SlurmError(complain(name));
    return [sized(column, width)];
  });
}

function sized<Row>(column: ReportColumn<Row>, written: string | undefined): ReportColumn<Row> {
  const width = Number.parseInt(written ?? "", 10);
  return width ? { ...column, width: Math.max(-MAX_WIDTH, Math.min(MAX_WIDTH, width)) } : column;
}

export const REPORT_OPTIONS = {
  noheader: { short: "n" },
  parsable: { short: "p" },
  parsable2: { short: "P" },
} as const;

export function formatReport<Row>(
  columns: readonly ReportColumn<Row>[],
  rows: readonly Row[],
  options: Pick<Arguments<keyof typeof REPORT_OPTIONS>, "has">,
  delimiter: string = "|",
): string[] {
  const withHeader = !options.has("noheader");
  if (options.has("parsable") || options.has("parsable2")) {
    const line = (cells: string[]): string => cells.join(delimiter) + (options.has("parsable2") ? "" : delimiter);
    const header = withHeader ? [line(columns.map(({ title }) => title))] : [];
    return [...header, ...rows.map((row) => line(columns.map(({ value }) => printable(String(value(row) ?? "")))))];
  }

  const line = (cell: (column: ReportColumn<Row>, width: number) => string): string =>
    columns
      .map((column) => {
        const width = Math.abs(column.width);
        return `${cell(column, width)[column.width < 0 ? "padEnd" : "padStart"](width)} `;
      })
      .join("");
  const header = [line(({ title }, width) => title.slice(0, width)), line((_, width) => "-".repeat(width))];
  const body = rows.map((row) =>
    line(({ value, neverCut }, width) => {
      const found = value(row) ?? "";
      const text = printable(String(found));
      return neverCut || typeof found === "number" || text.length <= width ? text : `${text.slice(0, width - 1)}+`;
    }),
  );
  return [...(withHeader ? header : []), ...body];
}
