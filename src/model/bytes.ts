// Paths and words need not be UTF-8. As in Python, text carries each stray byte as a lone surrogate, from U+DC80 to
// U+DCFF. Such text passes through JSON and path functions unchanged, and `bytesOf` gives the bytes back.

const ESCAPE_BASE = 0xdc00;
const STRAY_BYTES = /([\udc80-\udcff])/u;

function isUtf8(bytes: Buffer): boolean {
  return Buffer.from(bytes.toString()).equals(bytes);
}

export function textOf(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  let text = "";
  for (let at = 0; at < bytes.length; ) {
    const length = [1, 2, 3, 4].find((count) => isUtf8(bytes.subarray(at, at + count)));
    text += length ? bytes.toString("utf8", at, at + length) : String.fromCharCode(ESCAPE_BASE + bytes[at]!);
    at += length ?? 1;
  }
  return text;
}

export function bytesOf(text: string): Buffer {
  if (!STRAY_BYTES.test(text)) return Buffer.from(text);
  const parts = text.split(STRAY_BYTES);
  return Buffer.concat(
    parts.map((part, at) => (at % 2 === 1 ? Buffer.of(part.charCodeAt(0) - ESCAPE_BASE) : Buffer.from(part))),
  );
}
