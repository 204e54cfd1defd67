import { expect, onTestFinished, test, vi } from "vitest";
import { formatTime } from "../../src/cli/format.js";
import { parseTime } from "../../src/input/time.js";

const local = (month: number, day: number, hour = 0, minute = 0, year = 2026) =>
  new Date(year, month - 1, day, hour, minute).getTime();
const now = local(6, 15, 10);
const HOUR_MS = 3_600_000;

test.each([
  ["2026-03-01T14:30:05.25Z", Date.UTC(2026, 2, 1, 14, 30, 5, 250)],
  ["2026-03-01 14:30:00 +0530", Date.UTC(2026, 2, 1, 9)],
  ["2026-03-01T14:30-08:00", Date.UTC(2026, 2, 1, 22, 30)],
  ["Sun, 01 Mar 2026 14:30:00 GMT", Date.UTC(2026, 2, 1, 14, 30)],
  ["2026-03-01T14:30", local(3, 1, 14, 30)],
  ["2026/3/1", local(3, 1)],
  ["20260301", local(3, 1)],
  ["25.03.2026 08:00", local(3, 25, 8)],
  ["3/25/2026 12:15 AM", local(3, 25, 0, 15)],
  ["March 1st, 2026 at 2pm", local(3, 1, 14)],
  ["1-Mar-2026", local(3, 1)],
  ["1 sept", local(9, 1)],
  ["2026-12", local(12, 1)],
  ["2026/3", local(3, 1)],
  ["12/2026", local(12, 1)],
  ["Dec 2026", local(12, 1)],
  ["09:00", local(6, 15, 9)],
  ["today", local(6, 15)],
  ["Tomorrow noon", local(6, 16, 12)],
  ["now", now],
  ["now+2hours", now + 2 * HOUR_MS],
  ["now+60", now + 60_000],
  ["+2h", now + 2 * HOUR_MS],
  ["in 2 hours", now + 2 * HOUR_MS],
  ["7d ago", now - 168 * HOUR_MS],
  ["-7d", now - 168 * HOUR_MS],
])("reads %s", (text, expected) => {
  expect(parseTime(text, now)).toBe(expected);
});

const BERLIN_RULE = "CET-1CEST,M3.5.0,M10.5.0/3";

test.each([
  [BERLIN_RULE, "2026-01-15 12:00:00", "2026-01-15T11:00:00Z"],
  [BERLIN_RULE, "2026-07-15 12:00:00", "2026-07-15T10:00:00Z"],
  [BERLIN_RULE, "2026-03-29 01:59:59", "2026-03-29T00:59:59Z"],
  [BERLIN_RULE, "2026-03-29 03:00:00", "2026-03-29T01:00:00Z"],
  [BERLIN_RULE, "2026-10-25 02:30:00", "2026-10-25T00:30:00Z"],
  ["<-0330>3:30", "2026-07-15 12:00:00", "2026-07-15T15:30:00Z"],
  ["IST-5:30", "2026-07-15 12:00:00", "2026-07-15T06:30:00Z"],
])("under TZ=%s, %s is read and shown as the C library has it", (zone, shown, instant) => {
  vi.stubEnv("TZ", zone);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(parseTime(shown, now)).toBe(Date.parse(instant));
  expect(formatTime(instant)).toBe(shown);
});

test("looks the preferred way when the day or the year is left out", () => {
  expect(parseTime("09:00", now, { prefer: "future" })).toBe(local(6, 16, 9));
  expect(parseTime("11:00", now, { prefer: "future" })).toBe(local(6, 15, 11));
  expect(parseTime("11:00", now, { prefer: "past" })).toBe(local(6, 14, 11));
  expect(parseTime("Dec 1", now, { prefer: "past" })).toBe(local(12, 1, 0, 0, 2025));
});

test.each([
  ["01/02/2026", "ambiguous"],
  ["13/02/26", "ambiguous"],
  ["2026-02-30", "not a day"],
  ["1 foo 2026", "not a day"],
  ["2026-13", "not a day"],
  ["25:00", "not a time"],
  ["", "not a time"],
  ["+2", "no unit"],
  ["+1e30d", "too far"],
])("refuses %j", (text, cause) => {
  expect(() => parseTime(text, now)).toThrow(cause);
});
