import { element, escapeMarkup } from "./markup.js";
import { withFootnote } from "./plot-frame.js";
import { alignsRight, type Column, cellText, type Field } from "./table.js";

/** Made by `paragraph`, `table` or `figure`, which escape what they are given. */
export type Block = { kind: "markup"; html: string } | { kind: "figure"; svg: string; caption: string };

export interface Section {
  title: string;
  blocks: readonly Block[];
}

export interface Report {
  title: string;
  /** What a reader must not miss, such as that the figures are simulated. */
  notes?: readonly string[];
  /** Written inside every plot, so that a saved one still says where its figures come from. */
  plotLabel?: string;
  settings?: readonly Field[];
  sections: readonly Section[];
}

const STYLE = `
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 56rem; margin: 0 auto;
  padding: 1.5rem 1rem 3rem; overflow-wrap: break-word; }
h1 { font-size: 1.7rem; line-height: 1.25; margin: 0 0 1rem; }
h2 { font-size: 1.25rem; margin: 2.2rem 0 0.7rem; border-bottom: 1px solid #ddd; break-after: avoid; }
.note { margin: 0.5rem 0; padding: 0.5rem 0.8rem; border-left: 4px solid #e69f00; background: #fdf6e5; }
dl { display: grid; grid-template-columns: fit-content(45%) minmax(0, 1fr); gap: 0.1rem 1.2rem; font-size: 0.9rem; }
dt, figcaption { color: #555; }
dd { margin: 0; }
figure { margin: 1.4rem 0; }
figcaption { font-size: 0.9rem; margin: 0.4rem 0; }
figcaption a { color: #0060a0; white-space: nowrap; }
svg { display: block; width: 100%; max-width: 46rem; height: auto; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums; border-block: 2px solid #222; }
th, td { padding: 0.25rem 0.6rem; text-align: left; }
th { border-bottom: 1px solid #222; vertical-align: bottom; }
tbody tr:nth-child(even) { background: #f5f5f5; }
.right { text-align: right; }
td.right, td.short { white-space: nowrap; }
@media print {
  body { max-width: none; padding: 0; font-size: 10.5pt; }
  .plot, tr { break-inside: avoid; }
  .scroll { overflow: visible; }
  svg { max-width: 15cm; }
  table { font-size: 8pt; }
  th, td { padding: 0.15rem 0.3rem; }
  td.right { white-space: normal; }
  figcaption a { display: none; }
}`;
const CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'";
const MAX_UNWRAPPED_LENGTH = 24;

function textElement(name: string, text: string, className?: string): string {
  return element(name, { class: className }, escapeMarkup(text));
}

export function paragraph(text: string): Block {
  return { kind: "markup", html: textElement("p", text) };
}

export function table<Row>(columns: readonly Column<Row>[], rows: readonly Row[], caption?: string): Block {
  const cellsByColumn = columns.map((column) => {
    const texts = rows.map((row) => cellText(column.value(row)));
    const right = alignsRight(column, texts) ? "right" : undefined;
    const classOf = (text: string): string | undefined => (text.length <= MAX_UNWRAPPED_LENGTH ? "short" : undefined);
    return [
      textElement("th", column.title, right),
      ...texts.map((text) => textElement("td", text, right ?? classOf(text))),
    ];
  });
  const line = (at: number): string => `<tr>${cellsByColumn.map((cells) => cells[at]).join("")}</tr>\n`;
  const grid = `<table><thead>${line(0)}</thead><tbody>${rows.map((_, at) => line(at + 1)).join("")}</tbody></table>`;
  const above = caption ? textElement("figcaption", caption) : "";
  return { kind: "markup", html: `<figure>${above}<div class="scroll">${grid}</div></figure>` };
}

/** The SVG is included as it is, so it must come from one of the plot functions. */
export function figure(svg: string, caption: string): Block {
  return { kind: "figure", svg, caption };
}

function formatFigure(svg: string, caption: string, number: number): string {
  const href = `data:image/svg+xml;base64,${Buffer.from(svg).toString("base64")}`;
  const link = element("a", { download: `figure-${number}.svg`, href }, "Save as SVG");
  // Inline pictures share the page's ids, so each needs its own.
  const inline = svg.replace(/ id="|="url\(#/g, (start) => `${start}figure${number}-`);
  const below = `<figcaption><b>Figure ${number}.</b> ${escapeMarkup(caption)} ${link}</figcaption>`;
  return `<figure class="plot">${inline}${below}</figure>`;
}

function formatSettings(settings: readonly Field[]): string {
  const items = settings
    .filter(([, value]) => value !== undefined)
    .map(([label, value]) => textElement("dt", label) + textElement("dd", cellText(value)));
  return items.length > 0 ? `<dl>${items.join("\n")}</dl>` : "";
}

/** One page that needs no script and no other file. */
export function formatReport({ title, notes = [], plotLabel, settings = [], sections }: Report): string {
  let figures = 0;
  const formatBlock = (block: Block): string => {
    if (block.kind === "markup") return block.html;
    return formatFigure(plotLabel ? withFootnote(block.svg, plotLabel) : block.svg, block.caption, ++figures);
  };
  const formatSection = (section: Section): string =>
    `<section>${textElement("h2", section.title)}\n${section.blocks.map(formatBlock).join("\n")}</section>`;
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${CONTENT_POLICY}">
${textElement("title", title)}
<style>${STYLE}</style>
</head>
<body>
${textElement("h1", title)}
${notes.map((note) => textElement("p", note, "note")).join("\n")}
${formatSettings(settings)}
${sections.map(formatSection).join("\n")}
</body>
</html>
`;
}
