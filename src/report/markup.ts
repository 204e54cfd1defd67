import { printable } from "../model/text.js";

export type Attributes = Record<string, string | number | undefined>;

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;" };
const NOT_IN_XML = /[\p{Cs}\ufffe\uffff]/gu;

/** Makes any text safe as the content or a quoted attribute of HTML or SVG. */
export function escapeMarkup(text: string): string {
  return printable(text)
    .replace(NOT_IN_XML, "\ufffd")
    .replace(/[&<>"']/g, (character) => ENTITIES[character]!);
}

/** A tenth of a pixel is finer than print shows. */
export function pixels(value: number): string {
  return String(Math.round(value * 10) / 10);
}

/** Attributes are escaped here, but `content` is markup already. Without it the element closes itself. */
export function element(name: string, attributes: Attributes, content?: string): string {
  let opening = `<${name}`;
  for (const [key, value] of Object.entries(attributes)) {
    if (value !== undefined) opening += ` ${key}="${typeof value === "number" ? pixels(value) : escapeMarkup(value)}"`;
  }
  return content === undefined ? `${opening}/>` : `${opening}>${content}</${name}>`;
}
