// biome-ignore-all lint/suspicious/noControlCharactersInRegex: this file is about control characters

const ESC = "\x1b";
const ALTERNATE_SCREENS = ["47", "1047", "1049"];
/** Line wrap and the cursor. */
const SET_BY_DEFAULT = ["7", "25"];
/** Cursor keys, mouse and focus reports, bracketed paste and held-back drawing. */
const UNSET_BY_DEFAULT = ["1", "1000", "1002", "1003", "1004", "1005", "1006", "1015", "2004", "2026"];
const MODE_CHANGE =
  /\x1b(?:\[\?(?<modes>[\d;]+)(?<setting>[hl])|(?<keypad>[=>])|\[>4;?(?<xtermKeys>\d*)m|\[(?<kittyKeys>[<>])\d*u)/g;
const UNFINISHED_SEQUENCE = /\x1b(?:\[[?<>]?[\d;]{0,60})?$/;
/** Strings (titles, colours, the clipboard), requests for a report, window operations and the bell. */
const NOT_FOR_REPLAY =
  /\x1b[\]P_][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\[(?:[?>=]?[\d;]*(?:[cnt]|\$p)|>\d*q|\?\d*[mu])|[\x05\x07]/g;

/** Earlier output without what a terminal would answer, since the job would read those answers as typing. */
export function safeToReplay(output: Buffer): Buffer {
  return Buffer.from(output.toString("latin1").replace(NOT_FOR_REPLAY, ""), "latin1");
}

/** Follows the modes that a job's output puts a terminal in, so that they can be undone when the job is left. */
export class ScreenModes {
  /** For each mode that is not at its default, the output that puts it back. */
  private readonly undoing: Map<string, string> = new Map();
  private unfinished: string = "";

  get isFullScreen(): boolean {
    return ALTERNATE_SCREENS.some((mode) => this.undoing.has(mode));
  }

  /** Empty if the terminal is as it was found. */
  get reset(): string {
    if (this.undoing.size === 0) return "";
    // Resetting the scrolling region moves the cursor, which leaving the alternate screen then puts right.
    return `${ESC}[m${this.isFullScreen ? `${ESC}[r` : ""}${[...this.undoing.values()].join("")}`;
  }

  scan(output: Buffer): void {
    if (this.unfinished === "" && !output.includes(ESC)) return;
    const text = this.unfinished + output.toString("latin1");
    this.unfinished = UNFINISHED_SEQUENCE.exec(text.slice(-64))?.[0] ?? "";
    for (const { groups } of text.matchAll(MODE_CHANGE)) {
      const { modes, setting, keypad, xtermKeys, kittyKeys } = groups!;
      for (const mode of modes?.split(";") ?? []) {
        if (SET_BY_DEFAULT.includes(mode)) this.note(mode, setting === "l", `${ESC}[?${mode}h`);
        if (UNSET_BY_DEFAULT.includes(mode) || ALTERNATE_SCREENS.includes(mode)) {
          this.note(mode, setting === "h", `${ESC}[?${mode}l`);
        }
      }
      if (keypad) this.note("keypad", keypad === "=", `${ESC}>`);
      if (xtermKeys !== undefined) this.note("xtermKeys", Number(xtermKeys) > 0, `${ESC}[>4m`);
      if (kittyKeys) this.note("kittyKeys", kittyKeys === ">", `${ESC}[<u`);
    }
  }

  private note(mode: string, isChanged: boolean, undo: string): void {
    if (isChanged) this.undoing.set(mode, undo);
    else this.undoing.delete(mode);
  }
}
