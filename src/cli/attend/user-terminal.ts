import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { writeSync } from "node:fs";
import type { OutputSink } from "../../host/stream/stream-client.js";
import { ScreenModes, safeToReplay } from "./screen-modes.js";

// Node's own raw mode still turns a line feed into a new line, which garbles programs that use it to move the cursor.
const MAKE_RAW = "stty -g && stty raw -echo -iexten && stty -g";
/**
 * Waits for this process to die, as it may by KILL, and then restores the terminal. Each line that it is sent is the
 * latest reset. It leaves the settings alone if the user's shell has already put its own in place.
 */
const GUARD = `while read -r line; do reset=$line; done
printf %s "$reset" >&4
[ "$(stty -g <&3)" != "$2" ] || stty "$1" <&3`;

function runOnTerminal(script: string, ...words: string[]): string {
  // As descriptor 3, because Node would make a child's standard input blocking, and with it our own.
  const { stdout } = spawnSync("/bin/sh", ["-c", `exec <&3; ${script}`, "sh", ...words], {
    env: { PATH: `/usr/bin:/bin:${process.env.PATH}` },
    stdio: ["ignore", "pipe", "ignore", 0],
  });
  return String(stdout ?? "");
}

/** The terminal that the user sits at, while it is lent to a job. It is restored however this process ends. */
export class UserTerminal implements OutputSink {
  private readonly modes: ScreenModes = new ScreenModes();
  private guard: ChildProcess | null = null;
  private guardedReset: string = "";
  private settings: { saved: string; raw: string } | null = null;

  /** `hasKeyboard` says whether standard input is a terminal that we may read. */
  constructor(
    private readonly screen: NodeJS.WriteStream & { fd: number },
    private readonly hasKeyboard: boolean,
  ) {}

  get isRaw(): boolean {
    return this.settings !== null;
  }

  get isFullScreen(): boolean {
    return this.modes.isFullScreen;
  }

  /** From now on every key goes to the job, Ctrl-C and Ctrl-Z included. */
  lend(): void {
    if (this.guard || !(this.hasKeyboard || this.screen.isTTY)) return;
    const [saved = "", raw = ""] = this.hasKeyboard ? runOnTerminal(MAKE_RAW).split("\n") : [];
    if (raw !== "") this.settings = { saved, raw };
    this.guard = spawn("/bin/sh", ["-c", GUARD, "fairwarp-terminal-guard", saved, raw], {
      cwd: "/",
      detached: true,
      env: { PATH: `/usr/bin:/bin:${process.env.PATH}` },
      stdio: ["pipe", "ignore", "ignore", 0, this.screen.fd],
    }).on("error", () => {});
    this.guard.stdin?.on("error", () => {});
    process.on("exit", this.restore).on("SIGCONT", this.makeRawAgain);
  }

  write(bytes: Buffer, done: () => void): void {
    if (this.screen.isTTY) this.modes.scan(bytes);
    const { reset } = this.modes;
    if (reset !== this.guardedReset) this.guard?.stdin?.write(`${reset}\n`);
    this.guardedReset = reset;
    this.screen.write(bytes, done);
  }

  replay(bytes: Buffer): void {
    this.write(safeToReplay(bytes), () => {});
  }

  readonly restore = (): void => {
    if (!this.guard) return;
    process.off("exit", this.restore).off("SIGCONT", this.makeRawAgain);
    try {
      writeSync(this.screen.fd, this.modes.reset);
    } catch {
      // The terminal has hung up.
    }
    if (this.settings) runOnTerminal('stty "$1"', this.settings.saved);
    this.guard.kill("SIGKILL");
    this.guard = this.settings = null;
  };

  /** The user's shell puts its own settings in place when this process is stopped. */
  private readonly makeRawAgain = (): void => {
    if (this.settings) runOnTerminal('stty "$1"', this.settings.raw);
  };
}
