import xterm, { type IBufferCell, type IBufferLine, type IMarker, type Terminal } from "@xterm/headless";
import { printable } from "../../../src/model/text.js";

/** A progress bar must fit on one row to be redrawn in place, and nested bars on one screen. */
const SCREEN = { cols: 500, rows: 100 };
const MAX_LINES = 200_000;
/** Rows that the terminal has wrapped are joined again, up to this many characters. */
const LONGEST_LINE = 4000;

/** The terminal lets the page run only between writes, so long ones are split. */
const SLICE_LENGTH = 8192;

type Style = Record<string, string | undefined>;

export interface LogLine {
  /** Unique among one terminal's lines. */
  number: number;
  text: string;
  pieces: Array<{ text: string; style?: Style }>;
}

/** The style sheet has the first 16 colours. The others are a cube of six levels, and then greys. */
function paletteColour(index: number): string {
  if (index < 16) return `var(--ansi-${index})`;
  const cube = [36, 6, 1].map((place) => [0, 95, 135, 175, 215, 255][Math.floor((index - 16) / place) % 6]);
  return `rgb(${(index < 232 ? cube : Array(3).fill(8 + 10 * (index - 232))).join(" ")})`;
}

function styleOf(cell: IBufferCell): Style {
  const colourOf = (value: number, isRgb: boolean): string | undefined =>
    value < 0 ? undefined : isRgb ? `#${value.toString(16).padStart(6, "0")}` : paletteColour(value);
  const [ink, paper] = [colourOf(cell.getFgColor(), cell.isFgRGB()), colourOf(cell.getBgColor(), cell.isBgRGB())];
  return {
    color: cell.isInverse() ? (paper ?? "var(--log-paper)") : ink,
    background: cell.isInverse() ? (ink ?? "var(--log-ink)") : paper,
    fontWeight: cell.isBold() ? "bold" : undefined,
    fontStyle: cell.isItalic() ? "italic" : undefined,
    opacity: cell.isDim() ? "0.7" : undefined,
    textDecoration: cell.isUnderline() ? "underline" : cell.isStrikethrough() ? "line-through" : undefined,
  };
}

function piecesOf(row: IBufferLine, cell: IBufferCell): LogLine["pieces"] {
  const whole = row.translateToString(true);
  const pieces: Array<{ look: string; from: number; style?: Style }> = [];
  for (let column = 0, at = 0; at < whole.length && row.getCell(column, cell); column += cell.getWidth() || 1) {
    const style = cell.isAttributeDefault() ? undefined : styleOf(cell);
    const look = style ? Object.values(style).join() : "";
    if (look !== pieces.at(-1)?.look) pieces.push({ look, from: at, style });
    at += cell.getChars().length || 1;
  }
  return pieces.map(({ from, style }, at) => ({ text: printable(whole.slice(from, pieces[at + 1]?.from)), style }));
}

/**
 * A log as a terminal would show it. xterm.js interprets the bytes, and each row is copied out as it scrolls off the
 * screen. Its own scrollback would take 6 kB a row, and its renderer needs inline style sheets, which the page forbids.
 */
export class LogTerminal {
  private readonly terminal: Terminal = new xterm.Terminal({
    ...SCREEN,
    scrollback: 1,
    convertEol: true,
    scrollOnEraseInDisplay: true,
    allowProposedApi: true,
    logLevel: "off",
  });
  private readonly cell: IBufferCell = this.terminal.buffer.active.getNullCell();
  private readonly scrolledOff: LogLine[] = [];
  /** Marks the row of the scrollback that has been copied, until the next one pushes it out. */
  private copied: IMarker | undefined;

  constructor() {
    this.terminal.onScroll(() => this.copyScrollback());
    // A full reset would wipe the last screen of the log.
    this.terminal.parser.registerEscHandler({ final: "c" }, () => true);
  }

  write(data: Uint8Array | string): Promise<void> {
    for (let at = 0; at < data.length; at += SLICE_LENGTH) this.terminal.write(data.slice(at, at + SLICE_LENGTH));
    return new Promise((resolve) => this.terminal.write("", resolve));
  }

  /** The last `MAX_LINES`, oldest first. */
  lines(): LogLine[] {
    const { active } = this.terminal.buffer;
    const lines = [...this.scrolledOff];
    for (let y = active.baseY; y < active.length; y++) this.append(lines, active.getLine(y)!);
    while (lines.at(-1)?.text.trim() === "") lines.pop();
    return lines.slice(-MAX_LINES);
  }

  private copyScrollback(): void {
    const { active } = this.terminal.buffer;
    if (active.baseY === 0 || this.copied?.isDisposed === false) return;
    this.copied = this.terminal.registerMarker(-active.baseY - active.cursorY);
    this.append(this.scrolledOff, active.getLine(0)!);
    if (this.scrolledOff.length > 1.1 * MAX_LINES) this.scrolledOff.splice(0, 0.1 * MAX_LINES);
  }

  private append(lines: LogLine[], row: IBufferLine): void {
    const last = lines.at(-1);
    const start = row.isWrapped && last && last.text.length < LONGEST_LINE ? lines.pop() : undefined;
    const pieces = [...(start?.pieces ?? []), ...piecesOf(row, this.cell)];
    const number = start?.number ?? (last?.number ?? 0) + 1;
    lines.push({ number, text: pieces.map(({ text }) => text).join(""), pieces });
  }
}
