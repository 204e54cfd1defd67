import { constants } from "node:os";
import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";

/** Reads USR1, sigusr1 or 10, and gives the name without its SIG. */
export function readSignalName(text: string): string {
  const wanted = `SIG${text.toUpperCase().replace(/^SIG/, "")}`;
  const known = Object.entries(constants.signals).find(([name, number]) => name === wanted || String(number) === text);
  if (!known) throw new InputError(`${quoted(text)} is not a signal. Write it as USR1, SIGHUP or 10.`);
  return known[0].slice("SIG".length);
}
