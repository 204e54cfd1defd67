import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { readText } from "../../src/input/text.js";
import { scratchFolder } from "../support/scratch.js";

const folder = scratchFolder();

function fileOf(content: string | Buffer) {
  const path = join(folder, "file");
  writeFileSync(path, content);
  return path;
}

test("reads plain and gzipped text, without a byte-order mark", () => {
  const text = "é,名\n".repeat(30_000);
  expect(readText(fileOf(`\ufeff${text}`))).toBe(text);
  expect(readText(fileOf(gzipSync(text)))).toBe(text);
  expect(readText(fileOf(""))).toBe("");
});

test("limits the unpacked size, and endless input", () => {
  expect(readText(fileOf("a".repeat(1024)), { maxBytes: 1024 })).toHaveLength(1024);
  expect(() => readText(fileOf("a".repeat(1025)), { maxBytes: 1024 })).toThrow("limit of 1 KiB");
  expect(() => readText(fileOf(gzipSync("a".repeat(1025))), { maxBytes: 1024 })).toThrow("limit of 1 KiB");
  expect(() => readText("/dev/zero", { maxBytes: 1024 })).toThrow("limit of 1 KiB");
});

test("names the cause of a failure", () => {
  expect(() => readText(join(folder, "absent"))).toThrow("no such file");
  expect(() => readText(folder)).toThrow("it is a folder");
  expect(() => readText(fileOf(gzipSync("abc").subarray(0, 12)))).toThrow("cut short");
  expect(() => readText(fileOf(Buffer.from("\ufeffa", "utf16le")))).toThrow("Save it as UTF-8");
});
