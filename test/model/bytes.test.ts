import fc from "fast-check";
import { expect, test } from "vitest";
import { bytesOf, textOf } from "../../src/model/bytes.js";
import { printable, urlSegment } from "../../src/model/text.js";

test("any bytes survive as text, also through JSON", () => {
  const piece = fc.oneof(fc.uint8Array(), fc.string({ unit: "binary" }).map(bytesOf));
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      const bytes = Buffer.concat(pieces);
      expect(bytesOf(JSON.parse(JSON.stringify(textOf(bytes))))).toEqual(bytes);
    }),
  );
});

test("UTF-8 beside a stray byte stays readable, and the byte is spelt out", () => {
  // The second half of this emoji lies in the range that carries stray bytes.
  const text = textOf(Buffer.concat([Buffer.from("é💀"), Buffer.of(0xff), Buffer.from("\ufffd")]));
  expect(printable(text)).toBe("é💀\\xff\ufffd");
  expect(urlSegment(text)).toBe(encodeURIComponent("é💀\ufffd\ufffd"));
});
