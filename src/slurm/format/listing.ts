// The two format languages of squeue and sinfo: `-o "%.18i %j"` and `-O jobid:.18,name`.
import { printable } from "../../model/text.js";
import { printDiagnostic } from "../output.js";

const NAMED_FIELD_WIDTH = 20;
const MAX_WIDTH = 10_000;

export interface ListingField<Row> {
  /** Its letter for `-o`, if it has one. */
  letter: string;
  /** Its names for `-O`, in lower case. */
  names: string[];
  header: string;
  value(row: Row): string | number;
  /** A value that is too long for its width is cut short, unless this is set. */
  neverCut?: boolean;
  /** What `--sort` compares, where the value as printed would give the wrong order. */
  sortKey?(row: Row): string | number;
}

/** `keys` is a letter after %, and any names: "%i jobarrayid". */
export function field<Row>(
  keys: string,
  header: string,
  value: ListingField<Row>["value"] | string | number,
  sortKey?: ListingField<Row>["sortKey"],
): ListingField<Row> {
  const words = keys.split(" ");
  const letter = words[0]!.startsWith("%") ? words.shift()!.slice(1) : "";
  return { letter, names: words, header, value: typeof value === "function" ? value : () => value, sortKey };
}

interface ListingCell<Row> {
  field: ListingField<Row>;
  /** 0 takes what the value needs, and "widest" what the longest in the column needs. */
  width: number | "widest";
  alignsRight: boolean;
}

export type ListingLayout<Row> = Array<ListingCell<Row> | string>;

function widthOf(digits: string): number {
  return Math.min(MAX_WIDTH, Number(digits));
}

function allFields<Row>(fields: readonly ListingField<Row>[]): ListingLayout<Row> {
  const rank = ({ letter }: ListingField<Row>): number => letter.charCodeAt(0) + (letter < "a" ? 128 : 0);
  const lettered = fields.filter(({ letter }) => letter !== "").sort((first, second) => rank(first) - rank(second));
  return lettered.flatMap((known) => ["|", { field: known, width: 0, alignsRight: false }]).slice(1);
}

/** Slurm complains of a field that it does not know, and lists the others. */
function passedOver(complaint: string, shown: string): string {
  printDiagnostic(complaint);
  return shown;
}

/** `complaint` starts the message about a field that does not exist. */
export function parseLetterFormat<Row>(
  format: string,
  fields: readonly ListingField<Row>[],
  complaint: string,
): ListingLayout<Row> {
  if (format.toLowerCase() === "%all") return allFields(fields);
  // Slurm splits a format at each run of percent signs, so ReFrame's `%%i` is the job's id.
  return [...format.matchAll(/%+(\.?)(#?)-?(\d*)(.?)|[^%]+/gs)].map(([text, dot, widest, digits, letter]) => {
    if (letter === undefined) return text;
    const known = fields.find((candidate) => letter !== "" && candidate.letter === letter);
    if (!known) return passedOver(`${complaint}: ${letter}`, text);
    return { field: known, width: widest ? "widest" : widthOf(digits!), alignsRight: dot === "." };
  });
}

export function parseNamedFormat<Row>(
  format: string,
  fields: readonly ListingField<Row>[],
  complaint: string,
): ListingLayout<Row> {
  if (format.toLowerCase() === "all") return allFields(fields);
  return (format.match(/[^,]+/g) ?? []).flatMap((item) => {
    const [, name, dot, digits, suffix = ""] = /^([^:]*)(?::(\.?)(\d*)(.*))?$/s.exec(item)!;
    const known = fields.find(({ names }) => names.includes(name!.trim().toLowerCase()));
    if (!known) return [passedOver(`${complaint}: ${name}`, "")];
    const width = digits === undefined ? NAMED_FIELD_WIDTH : widthOf(digits);
    return [{ field: known, width, alignsRight: dot === "." }, suffix];
  });
}

export function fieldsOf<Row>(layout: ListingLayout<Row>): ListingField<Row>[] {
  return layout.flatMap((cell) => (typeof cell === "string" ? [] : cell.field));
}

export function formatListing<Row>(layout: ListingLayout<Row>, rows: readonly Row[], withHeader: boolean): string[] {
  const columns = layout.map((cell) => {
    if (typeof cell === "string") return cell;
    const texts = [cell.field.header, ...rows.map((row) => printable(String(cell.field.value(row))))];
    const width = cell.width === "widest" ? texts.reduce((most, { length }) => Math.max(most, length), 0) : cell.width;
    if (width === 0) return texts;
    return texts.map((text, at) =>
      (at > 0 && cell.field.neverCut ? text : text.slice(0, width))[cell.alignsRight ? "padStart" : "padEnd"](width),
    );
  });
  const lineAt = (at: number): string =>
    columns.map((texts) => (typeof texts === "string" ? texts : texts[at])).join("");
  return [...(withHeader ? [lineAt(0)] : []), ...rows.map((_, at) => lineAt(at + 1))];
}

/** Sorts by a list such as `P,t,-p`. Like Slurm, it passes over keys that it does not know. */
export function sortRows<Row>(rows: readonly Row[], order: string, fields: readonly ListingField<Row>[]): Row[] {
  const keys = order.split(",").flatMap((item) => {
    const key = item.replace(/^[-+#]/, "");
    const known = fields.find(
      ({ letter, names }) => (key !== "" && letter === key) || names.includes(key.toLowerCase()),
    );
    return known ? [{ of: known.sortKey ?? known.value, sign: item.startsWith("-") ? -1 : 1 }] : [];
  });
  const keyed = rows.map((row) => ({ row, values: keys.map(({ of }) => of(row)) }));
  keyed.sort((first, second) => {
    const at = first.values.findIndex((value, index) => value !== second.values[index]);
    return at < 0 ? 0 : keys[at]!.sign * (first.values[at]! < second.values[at]! ? -1 : 1);
  });
  return keyed.map(({ row }) => row);
}
