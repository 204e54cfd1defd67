import { afterEach, describe, expect, test, vi } from "vitest";
import { watchForDetach } from "../../src/cli/attend/detach-keys.js";
import { ScreenModes, safeToReplay } from "../../src/cli/attend/screen-modes.js";

describe("screen modes", () => {
  const FULL_SCREEN = "\x1b[?1049h\x1b[?1h\x1b=\x1b[>4;2m\x1b[?25l\x1b[?1006;1000hdrawing";

  test("are undone wherever the output was cut into pieces", () => {
    for (let cut = 0; cut < FULL_SCREEN.length; cut++) {
      const modes = new ScreenModes();
      for (const piece of [FULL_SCREEN.slice(0, cut), FULL_SCREEN.slice(cut)]) modes.scan(Buffer.from(piece));
      expect(modes.isFullScreen).toBe(true);
      expect(modes.reset).toBe("\x1b[m\x1b[r\x1b[?1049l\x1b[?1l\x1b>\x1b[>4m\x1b[?25h\x1b[?1006l\x1b[?1000l");
    }
  });

  test("need no reset after a program that tidied up", () => {
    const modes = new ScreenModes();
    modes.scan(Buffer.from(`${FULL_SCREEN}\x1b[?1000;1006l\x1b[?25h\x1b[>4;m\x1b>\x1b[?1l\x1b[?1049l`));
    expect(modes.reset).toBe("");
  });
});

test("a replay keeps text, colours and movement, and nothing that a terminal answers", () => {
  const kept = ["é", "\x1b[1;31m", "\x1b[2;5H", "\x1b[?2004h", "\x1b[2 q", "\r\n", "\x1b[K", "\x1b[>4;2m", "end"];
  const questions = ["[6n", "[c", "[>c", "[>q", "[?12$p", "]11;?\x07", "P+q544e\x1b\\", "[18t", "[?u"];
  const output = kept.map((text, at) => `\x1b${questions[at]}${text}\x07`).join("");
  expect(safeToReplay(Buffer.from(output)).toString()).toBe(kept.join(""));
});

describe("the keys that detach", () => {
  afterEach(() => void vi.useRealTimers());

  function type(...pieces: string[]) {
    const onDetach = vi.fn();
    const keys = watchForDetach(onDetach);
    for (const piece of pieces) keys.write(piece);
    return { passed: () => String(keys.read() ?? ""), onDetach };
  }

  test.each([[["ls\x1d", "d", "x"]], [["ls\x1ddx"]], [["ls", "\x1b[27;5;93~", "d"]]])("%j", (pieces) => {
    const { passed, onDetach } = type(...pieces);
    expect([passed(), onDetach.mock.calls.length]).toEqual(["ls", 1]);
  });

  test("Ctrl-] reaches the job with any other key, or after a second", () => {
    vi.useFakeTimers();
    const { passed, onDetach } = type("é\x1d", "j", "d", "\x1d");
    expect(passed()).toBe("é\x1djd");
    vi.advanceTimersByTime(1000);
    expect(passed()).toBe("\x1d");
    expect(onDetach).not.toHaveBeenCalled();
  });
});
