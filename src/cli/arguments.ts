import { readFileSync } from "node:fs";
import { textOf } from "../model/bytes.js";

/** Node has replaced each byte that is not UTF-8, so such words are read again from the kernel. */
export function restoreArguments(): void {
  const words = process.argv.slice(2);
  if (!words.some((word) => word.includes("\ufffd"))) return;
  const exact = textOf(readFileSync("/proc/self/cmdline")).split("\0").slice(0, -1);
  process.argv.splice(2, words.length, ...exact.slice(-words.length));
}
