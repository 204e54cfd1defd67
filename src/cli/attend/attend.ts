import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { StreamClient } from "../../host/stream/stream-client.js";
import { NoDaemonError } from "../../model/errors.js";
import { type Job, type JobRequest, jobPath } from "../../model/job.js";
import { KIB } from "../../model/units.js";
import { type Client, withQuery } from "../client.js";
import { printError, printResult } from "../output.js";
import { submitJobs } from "../submission/send.js";
import { exitAs, explainWaits, failIfCutShort } from "../waiting.js";
import { watchForDetach } from "./detach-keys.js";
import { type Ending, JobFollower } from "./follow.js";
import type { UserTerminal } from "./user-terminal.js";
import { ownWindow, ownWindowSize } from "./window.js";

const FORWARDED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR2"] as const;
const REPLAY_BYTES = 64 * KIB;
/** Long enough for a full-screen program to notice one size before it is given the next. */
const REDRAW_MS = 100;

export interface AttendOptions {
  /** Print the ended job as JSON, and send its output to standard error. */
  json?: boolean;
  /** The job was not submitted by this process, so it is joined where it has got to, and is never signalled. */
  joinsLate?: boolean;
}

/** Submits a job and attends it. With `pty` in the request, it gets a terminal of the user's size. */
export async function runInForeground(client: Client, request: JobRequest, options: AttendOptions): Promise<Ending> {
  const windowSize = request.pty ? ownWindowSize() : undefined;
  const [job] = await submitJobs(client, [{ ...request, attached: true, windowSize }]);
  return attend(client, job!, options);
}

/**
 * Joins this process's standard streams, or its terminal, to a job until the job ends or is detached from. It then says
 * what the user needs to know, and sets the exit status.
 */
export async function attend(client: Client, job: Job, options: AttendOptions): Promise<Ending> {
  const output = options.json ? process.stderr : process.stdout;
  const hasKeyboard = process.stdin.isTTY && isInForeground();
  // Loaded only when needed, since scripts call `run` in loops.
  const terminal = job.pty ? new (await import("./user-terminal.js")).UserTerminal(output, hasKeyboard) : null;
  failIfCutShort();
  const attendance = new Attendance(client, job, options, { output, terminal, hasKeyboard });
  const ending = await attendance.untilEnd();
  attendance.report(ending);
  return ending;
}

interface UserSide {
  output: NodeJS.WriteStream;
  terminal: UserTerminal | null;
  hasKeyboard: boolean;
}

class Attendance {
  private readonly stream: StreamClient;
  private readonly follower: JobFollower;
  private hasJoined: boolean = false;
  private leftBy: NodeJS.Signals | null = null;

  constructor(
    private readonly client: Client,
    private readonly job: Job,
    private readonly options: AttendOptions,
    private readonly user: UserSide,
  ) {
    this.stream = new StreamClient({
      stdout: user.terminal ?? user.output,
      stderr: process.stderr,
      joined: (replay) => this.onJoined(replay),
      resumed: () => {
        // Our own message about the break may have been written over the program's screen.
        if (user.terminal?.isFullScreen) this.forceRedraw();
      },
    });
    this.follower = new JobFollower(client, job.id, this.stream, {
      joinsLate: options.joinsLate ?? false,
      mayEndWithRun: !options.json && job.retries === 0 && job.preempt !== "requeue",
      say: this.say,
    });
  }

  async untilEnd(): Promise<Ending> {
    const { terminal } = this.user;
    const stopExplaining = explainWaits(this.client, this.job.id, this.say);
    for (const signal of FORWARDED_SIGNALS) process.on(signal, this.onSignal);
    if (terminal) ownWindow()?.on("resize", this.sendSize);
    try {
      const ending = await this.follower.follow();
      if (terminal && ending.kind === "ended" && ending.missedRun && !this.hasJoined) await this.replayLog(terminal);
      return ending;
    } finally {
      stopExplaining();
      terminal?.restore();
      for (const signal of FORWARDED_SIGNALS) process.off(signal, this.onSignal);
      process.stdin.destroy();
    }
  }

  report(ending: Ending): void {
    const { id, pty } = this.job;
    if (ending.kind !== "ended") {
      process.exitCode = this.leftBy ? 128 + constants.signals[this.leftBy] : 0;
      if (this.leftBy === "SIGHUP" || !pty || !(this.hasJoined || this.options.joinsLate)) return;
      if (this.hasJoined) process.stderr.write("\n");
      const what = ending.kind === "left" ? `detached from job ${id}` : `job ${id} was attached from elsewhere`;
      printError(`${what}. Return to it with \`fairwarp attach ${id}\`.`);
      return;
    }
    process.exitCode = ending.exitCode ?? 1;
    if (ending.job) {
      if (this.options.json) printResult(this.options, ending.job, String);
      exitAs([ending.job]);
    }
    if (this.stream.lostBytes === 0 && !(ending.missedRun && (this.hasJoined || !pty))) return;
    printError(`some of the job's output did not arrive here. See \`fairwarp logs ${id}\`.`);
    process.exitCode ||= 1;
  }

  private onJoined(replay: Buffer | null): void {
    const { terminal } = this.user;
    if (terminal) {
      terminal.lend();
      if (replay) terminal.replay(replay);
      if (replay && terminal.isFullScreen) this.forceRedraw();
      else this.sendSize();
    }
    if (!this.hasJoined) this.readInput();
    this.hasJoined = true;
  }

  private readInput(): void {
    const { terminal, hasKeyboard } = this.user;
    const { input } = this.stream;
    const source = process.stdin.on("error", () => {});
    if (terminal && hasKeyboard) {
      // A keyboard ends only by hanging up, which must not log the job's shell out.
      source.on("close", () => this.leave("SIGHUP"));
      source.pipe(watchForDetach(() => this.leave(null))).pipe(input, { end: false });
    } else if (hasKeyboard || !source.isTTY) {
      source.pipe(input, { end: !this.options.joinsLate });
    } else if (!terminal) {
      input.end();
    }
  }

  /** A full-screen program draws everything afresh only when its window changes size. */
  private forceRedraw(): void {
    const { rows, columns } = ownWindowSize();
    this.stream.resize({ rows: Math.max(1, rows - 1), columns });
    setTimeout(this.sendSize, REDRAW_MS).unref();
  }

  /** The job ended before we came, and its supervisor with it. */
  private async replayLog(terminal: UserTerminal): Promise<void> {
    const log = await this.client.open("GET", withQuery(jobPath(this.job.id, "log"), { offset: -REPLAY_BYTES }));
    const recent = Buffer.concat(await log.toArray());
    terminal.lend();
    terminal.replay(recent);
  }

  private leave(signal: NodeJS.Signals | null): void {
    this.leftBy ??= signal;
    this.follower.leave();
  }

  private readonly sendSize = (): void => this.stream.resize(ownWindowSize());

  private readonly say = (message: string): void => {
    const lineStart = this.user.terminal?.isRaw ? "\r" : "";
    if (lineStart) process.stderr.write("\r\n");
    printError(message);
    if (lineStart) process.stderr.write(lineStart);
  };

  private readonly onSignal = (signal: NodeJS.Signals): void => {
    // Keys reach a job's terminal as bytes. A signal means that the login is over, and the job is kept for the next.
    if (this.job.pty && (this.hasJoined || this.options.joinsLate)) return void this.leave(signal);
    // The daemon is asked first, because it must know not to retry a job that its user has interrupted.
    this.client.call("POST", jobPath(this.job.id, "signal"), { signal: signal.slice(3) }).catch((error: unknown) => {
      if (this.stream.isConnected) this.stream.signal(signal);
      else if (error instanceof NoDaemonError) this.leave(signal);
    });
  };
}

/** Reading a terminal from the background would stop us. */
function isInForeground(): boolean {
  const fields = readFileSync("/proc/self/stat", "latin1").split(") ").at(-1)!.split(" ");
  const [processGroup, foregroundGroup] = [fields[2], fields[5]];
  // A terminal that is not our controlling one has no foreground to wait for.
  return processGroup === foregroundGroup || foregroundGroup === "-1";
}
