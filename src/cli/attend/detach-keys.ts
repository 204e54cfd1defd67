// biome-ignore-all lint/suspicious/noControlCharactersInRegex: this file is about control characters
import { Transform } from "node:stream";

export const DETACH_KEYS: string = "Ctrl-] then d";
/** Ctrl-] as terminals send it: plainly, or in the encodings of xterm and kitty that editors ask for. */
const PREFIX = /\x1d|\x1b\[27;5;93~|\x1b\[93;5u/;
const DETACH = new RegExp(`(?:${PREFIX.source})d`);
const PREFIX_AT_END = new RegExp(`(?:${PREFIX.source})$`);
/** Editors use Ctrl-] too, so it is passed on if no other key follows within this time. */
const HOLD_MS = 1000;

/** Passes typing on, up to the keys that detach. */
export function watchForDetach(onDetach: () => void): Transform {
  let held = "";
  let timer: NodeJS.Timeout | undefined;
  let hasDetached = false;
  const passOn = (text: string): void => {
    if (text !== "") keys.push(text, "latin1");
  };
  const keys = new Transform({
    transform(typed: Buffer, _encoding, done): void {
      if (hasDetached) return void done();
      clearTimeout(timer);
      const text = held + typed.toString("latin1");
      const detach = DETACH.exec(text);
      const end = (detach ?? PREFIX_AT_END.exec(text))?.index ?? text.length;
      held = text.slice(end);
      passOn(text.slice(0, end));
      hasDetached = detach !== null;
      if (hasDetached) onDetach();
      else if (held !== "") {
        timer = setTimeout(() => {
          passOn(held);
          held = "";
        }, HOLD_MS).unref();
      }
      done();
    },
  });
  return keys;
}
