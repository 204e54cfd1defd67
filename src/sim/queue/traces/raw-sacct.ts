// sacct quotes nothing, so a bar in a job's name or command splits its cell, and a line end there splits its row.
// The columns that have a fixed form, such as ids and times, show where the free text begins and ends.
import { type CsvRecord, isAside } from "../../../input/records.js";
import { plainName } from "../../../input/spelling.js";

const FREE_TEXT = /^(jobname|submitline|(admin|system)?comment|workdir|constraints|extra|std(in|out|err))$/;
const FORMS: ReadonlyArray<[name: RegExp, value: RegExp]> = [
  [/^jobid(raw)?$/, /^\d[\w.+,%[\]-]*$/],
  [/^(submit|start|end|eligible)$/, /^(\d{9,10}|.{0,12}\d:\d\d.{0,12}|[\d-]{10}T[\d:.+Z-]+|none|unknown|)$/i],
  [/^(elapsed|timelimit|cputime|totalcpu)(raw)?$/, /^([\d:.-]*|unlimited|partition_limit|invalid)$/i],
  [/^((n|alloc|req)(cpus|nodes)|ntasks|uid|gid|priority)$/, /^[\d.]*k?$/i],
  [/^(alloc|req)tres$/, /^([\w/:.-]+=[\w.]*,?)*$/],
  [/^reqmem$/, /^([\d.]+[kmgtp]?[cn?]?)?$/i],
  [/^(derived)?exitcode$/, /^(\d+:\d+)?$/],
  [/^state$/, /^[A-Z_+]*( by \d+)?$/],
  [/^(user|account|group|partition|qos|cluster)$/, /^\S*$/],
];
/** Bounds the work of mending one row. */
const MOST_CELLS = 4000;
const MOST_LINES = 2000;

class Layout {
  readonly isFree: boolean[];
  private readonly forms: Array<RegExp | undefined>;

  constructor(names: readonly string[]) {
    this.isFree = names.map((name) => FREE_TEXT.test(plainName(name)));
    this.forms = names.map((name) => (name === "" ? /^$/ : FORMS.find(([known]) => known.test(plainName(name)))?.[1]));
  }

  private misfit(column: number, cell: string): number {
    return this.forms[column]?.test(cell.trim()) === false ? 1 : 0;
  }

  /** Gives the surplus cells to the free-text columns so that the fewest others have the wrong form. */
  align(cells: string[]): { cells: string[]; misfits: number } {
    const surplus = cells.length - this.forms.length;
    if (surplus < 0 || cells.length > MOST_CELLS) return { cells, misfits: Infinity };
    if (surplus === 0) return { cells, misfits: cells.reduce((total, cell, at) => total + this.misfit(at, cell), 0) };
    // A dynamic programme, indexed by column and by the surplus cells used so far. Each entry has the fewest cells of
    // the wrong form, and the surplus used before that column.
    const steps: Array<Array<{ misfits: number; before: number }>> = [];
    let reached = Array.from({ length: surplus + 1 }, (_, used) => (used === 0 ? 0 : Infinity));
    for (const [column, isFree] of this.isFree.entries()) {
      let best = 0;
      const step = reached.map((misfits, used) => {
        if (!isFree) return { misfits: misfits + this.misfit(column, cells[column + used]!), before: used };
        if (misfits < reached[best]!) best = used;
        return { misfits: reached[best]!, before: best };
      });
      steps.push(step);
      reached = step.map(({ misfits }) => misfits);
    }
    const aligned: string[] = [];
    for (let column = steps.length - 1, used = surplus; column >= 0; column--) {
      const { before } = steps[column]![used]!;
      aligned[column] = cells.slice(column + before, column + used + 1).join("|");
      used = before;
    }
    return { cells: aligned, misfits: reached[surplus]! };
  }

  /** Whether a line begins as a row does, judged by its cells up to the first free text. */
  startsRow(cells: readonly string[]): boolean {
    const leading = cells.slice(0, this.isFree.indexOf(true));
    const formed = [...leading.keys()].filter((at) => this.forms[at] && leading[at] !== "");
    const misfits = formed.filter((at) => this.misfit(at, leading[at]!)).length;
    return cells.length > 1 && formed.length > 0 && misfits <= formed.length / 4;
  }

  continues(row: string[], line: string[]): boolean {
    if (this.align(line).misfits <= 1) return false;
    if (row.length < this.isFree.length) return this.isFree.indexOf(true) < row.length;
    return (this.isFree.at(-1)! || this.align(row).misfits > 0) && !this.startsRow(line);
  }
}

/** The rows below the header, made whole again. Null if no column holds free text, so that none can be split. */
export function mendedRows(text: string, header: CsvRecord): CsvRecord[] | null {
  const layout = new Layout(header.cells);
  if (!layout.isFree.includes(true)) return null;
  const rows: CsvRecord[] = [];
  for (const [at, line] of text.split(/\r+\n?|\n/).entries()) {
    if (at < header.line || line.trim() === "") continue;
    const cells = line.split("|");
    const last = rows.at(-1);
    if (last && at - last.line < MOST_LINES && layout.continues(last.cells, cells)) {
      last.cells.push(`${last.cells.pop()}\n${cells[0]}`);
      last.cells = last.cells.concat(cells.slice(1));
    } else if (cells.some((cell) => cell.trim() !== "") && !isAside({ line: at + 1, cells }, header)) {
      rows.push({ line: at + 1, cells });
    }
  }
  return rows.map(({ line, cells }) => ({ line, cells: layout.align(cells).cells.map((cell) => cell.trim()) }));
}
