import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { bytesOf } from "../model/bytes.js";
import { codeOf, InputError, messageOf } from "../model/errors.js";
import { printable } from "../model/text.js";
import { formatSize, KIB, MIB } from "../model/units.js";

const STANDARD_INPUT = "-";
const DEFAULT_MAX_BYTES = 256 * MIB;
const CHUNK_BYTES = 64 * KIB;
const GZIP_MAGIC = 0x1f8b;
const CAUSES = new Map<string | undefined, string>([
  ["ENOENT", "there is no such file. Check the path."],
  ["ENOTDIR", "part of the path is not a folder. Check the path."],
  ["EISDIR", "it is a folder. Name a file in it."],
  ["EACCES", "permission is denied. Check the file's owner and mode."],
  ["Z_BUF_ERROR", "its gzip data is cut short. Copy the file again."],
  ["Z_DATA_ERROR", "its gzip data is damaged. Copy the file again."],
]);

/** What messages call the file at a path. */
export function sourceNameOf(path: string): string {
  return path === STANDARD_INPUT ? "standard input" : printable(path);
}

export function tooLarge(sourceName: string, maxBytes: number): InputError {
  return new InputError(`${sourceName} is larger than the limit of ${formatSize(maxBytes)}. Split it or shorten it.`);
}

/** Null when there is more than the limit. A pipe tells no size, so it is counted as it arrives. */
function readAtMost(descriptor: number, maxBytes: number): Buffer | null {
  if (fstatSync(descriptor).size > maxBytes) return null;
  const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  const chunks: Buffer[] = [];
  for (let totalBytes = 0; totalBytes <= maxBytes; ) {
    const length = readSync(descriptor, chunk);
    if (length === 0) return Buffer.concat(chunks);
    chunks.push(Buffer.from(chunk.subarray(0, length)));
    totalBytes += length;
  }
  return null;
}

function readUnpacked(path: string, maxBytes: number): Buffer | null {
  const descriptor = path === STANDARD_INPUT ? 0 : openSync(bytesOf(path), "r");
  try {
    const bytes = readAtMost(descriptor, maxBytes);
    const isPacked = bytes !== null && bytes.length >= 2 && bytes.readUInt16BE() === GZIP_MAGIC;
    return isPacked ? gunzipSync(bytes, { maxOutputLength: maxBytes }) : bytes;
  } finally {
    if (path !== STANDARD_INPUT) closeSync(descriptor);
  }
}

/** Reads a UTF-8 file, gzipped or not, or standard input for `-`. The limit is on the unpacked size. */
export function readText(path: string, { maxBytes = DEFAULT_MAX_BYTES }: { maxBytes?: number } = {}): string {
  try {
    const bytes = readUnpacked(path, maxBytes);
    if (bytes) return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (error) {
    const code = codeOf(error);
    if (code === "ERR_ENCODING_INVALID_ENCODED_DATA") {
      throw new InputError(
        `${sourceNameOf(path)} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").`,
      );
    }
    if (code !== "ERR_BUFFER_TOO_LARGE") {
      throw new InputError(`Cannot read ${sourceNameOf(path)}: ${CAUSES.get(code) ?? messageOf(error)}`);
    }
  }
  throw tooLarge(sourceNameOf(path), maxBytes);
}
