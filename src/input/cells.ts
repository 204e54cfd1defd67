import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";

export type DecimalMark = "." | ",";

const BLANK = /^(?:|-|–|—|na|n\/a|#n\/a|nan|null)$/i;
const TRUE = /^(?:true|t|yes|y|on|1|1[.,]0+|wahr|vrai|verdadero|ja|oui|sí|✓|✔)$/i;
const FALSE = /^(?:false|f|no|n|off|0|0[.,]0+|falsch|faux|falso|nein|non|✗|✘)$/i;
const CURRENCY = /(?<=^[+-]?)(?:(?:US)?\p{Sc}|USD)\s*|\s?(?:\p{Sc}|USD)$/u;
const GROUPING_SPACE = /(?<=\d)[\s'’](?=\d{3}(?!\d))/g;
const WITH_POINT = /^[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const WITH_COMMA = /^[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e[+-]?\d+)?$/i;
/** Digits that read the same whatever the decimal mark, which is most cells of most files. */
const PLAIN = /^-?(?:\d+|0\.\d+|\d+\.(?:\d{1,2}|\d{4,}))$/;
const MAX_NUMBER_LENGTH = 64;

export function isBlank(text: string): boolean {
  return text.length <= 4 && BLANK.test(text);
}

export function parseBoolean(text: string): boolean {
  if (TRUE.test(text)) return true;
  if (FALSE.test(text)) return false;
  throw new InputError(`${quoted(text)} is neither true nor false. Write true, false, yes, no, 1 or 0.`);
}

/** What the text means under each decimal mark, or NaN where it means nothing. */
function readingsOf(text: string): Record<DecimalMark, number> {
  if (text.length > MAX_NUMBER_LENGTH) return { ".": Number.NaN, ",": Number.NaN };
  const digits = text.replace("−", "-").replace(CURRENCY, "").replace(GROUPING_SPACE, "");
  return {
    ".": WITH_POINT.test(digits) ? Number(digits.replaceAll(",", "")) : Number.NaN,
    ",": WITH_COMMA.test(digits) ? Number(digits.replaceAll(".", "").replace(",", ".")) : Number.NaN,
  };
}

export function isNumber(text: string): boolean {
  return PLAIN.test(text) || Object.values(readingsOf(text)).some(Number.isFinite);
}

/** The decimal mark that a cell proves to be in use: 1,5 proves a comma, but 1,500 proves nothing. */
export function decimalMarkShownBy(text: string): DecimalMark | undefined {
  if (!text.includes(",") && !text.includes(".")) return undefined;
  if (PLAIN.test(text)) return ".";
  const readings = readingsOf(text);
  if (Number.isNaN(readings["."]) === Number.isNaN(readings[","])) return undefined;
  return Number.isNaN(readings["."]) ? "," : ".";
}

/** Asks for the decimal mark only when the text, such as 1,500, could be read either way. */
export function parseNumber(text: string, decimalMark: () => DecimalMark | undefined): number {
  if (text.length <= MAX_NUMBER_LENGTH && PLAIN.test(text)) return Number(text);
  const readings = readingsOf(text);
  const [value, other = value] = Object.values(readings).filter(Number.isFinite);
  if (value === undefined) throw new InputError(`${quoted(text)} is not a number. Write it as 1234.5, with no unit.`);
  if (value === other) return value;
  const mark = decimalMark();
  if (mark) return readings[mark];
  throw new InputError(`${quoted(text)} could mean ${value} or ${other}. Save the file without thousands marks.`);
}

export function parsePercent(text: string, most: number, decimalMark: () => DecimalMark | undefined): number {
  const percent = parseNumber(text.endsWith("%") ? text.slice(0, -1).trimEnd() : text, decimalMark);
  if (percent < 0 || percent > most) throw new InputError(`${percent} is not a percentage from 0 to 100.`);
  return percent;
}
