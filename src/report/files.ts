import { accessSync, constants, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { bytesOf } from "../model/bytes.js";
import { codeOf, InputError, messageOf, RefusedError } from "../model/errors.js";
import { printable } from "../model/text.js";

const CAUSES = new Map<string | undefined, string>([
  ["ENOENT", "its folder does not exist. Make the folder, or choose another."],
  ["ENOTDIR", "part of the path is not a folder. Check the path."],
  ["EISDIR", "it is a folder. Name a file in it."],
  ["EACCES", "permission is denied. Choose another place."],
  ["EROFS", "the filesystem is read-only. Choose another place."],
  ["ENOSPC", "the disk is full. Free some space, or choose another place."],
]);

function cannotWrite(path: string, error: unknown): string {
  return `Cannot write ${printable(path)}: ${CAUSES.get(codeOf(error)) ?? messageOf(error)}`;
}

/** Call it before a long run, so that a mistyped path does not cost the results. It changes nothing. */
export function checkWritable(path: string | undefined): void {
  if (path === undefined) return;
  if (path === "") throw new InputError("The name of the output file is empty.");
  try {
    const existing = statSync(bytesOf(path), { throwIfNoEntry: false });
    if (existing?.isDirectory() || path.endsWith("/")) throw Object.assign(new Error(), { code: "EISDIR" });
    accessSync(bytesOf(existing ? path : `${dirname(path)}/`), constants.W_OK);
  } catch (error) {
    throw new InputError(cannotWrite(path, error));
  }
}

export function writeOutput(path: string, text: string): void {
  try {
    writeFileSync(bytesOf(path), text);
  } catch (error) {
    throw new RefusedError(cannotWrite(path, error));
  }
}
