import { expect, it } from "vitest";
import { LogTerminal } from "../../web/src/data/log-terminal.js";

async function linesOf(...writes: Array<string | Uint8Array>) {
  const terminal = new LogTerminal();
  for (const data of writes) await terminal.write(data);
  return terminal.lines();
}
const textsOf = async (...writes: Array<string | Uint8Array>) => (await linesOf(...writes)).map(({ text }) => text);
const numbers = Array.from({ length: 300 }, (_, at) => String(at));

it("keeps colours, whole characters and long lines, and lets no text steer the page", async () => {
  const [line] = await linesOf("\x1b[1;31m訓練\x1b[0m e\u0301 \x1b[38;5;208mx\x1b[38;2;1;2;3my\x1b[m");
  expect(line.pieces).toMatchObject([
    { text: "訓練", style: { color: "var(--ansi-1)", fontWeight: "bold" } },
    { text: " e\u0301 ", style: undefined },
    { text: "x", style: { color: "rgb(255 135 0)" } },
    { text: "y", style: { color: "#010203" } },
  ]);
  const bytes = Buffer.from("█\n");
  expect(await textsOf(bytes.subarray(0, 1), bytes.subarray(1), `${"long ".repeat(300)}\n`)).toEqual([
    "█",
    "long ".repeat(300),
  ]);
  expect(await textsOf(" 10%\r 90%\r\n\x1b]0;title\x07bell\x07 \u202eturned\n")).toEqual([
    " 90%",
    "bell \\u202eturned",
  ]);
});

it.each([
  ["clear", "\x1b[H\x1b[2J\x1b[3J"],
  ["reset", "\x1bc"],
  ["a full-screen program", `\x1b[?1049h${"other\n".repeat(150)}\x1b[?1049l`],
])("neither loses nor repeats a line after %s", async (_name, codes) => {
  const texts = await textsOf(`${numbers.join("\n")}\n`, codes, numbers.join("\n"));
  expect(texts.filter(Boolean)).toEqual([...numbers, ...numbers]);
});
