import { type ChildProcess, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { packagePath } from "../install.js";
import type { Order } from "./orders.js";

const GOVERNOR = packagePath("dist/host/logins/governor/main.js");

/** The daemon's end of one governor process. The other is governor/main.ts. */
export class GovernorLink {
  /** It has released every login, or was killed and has left that to the next one. */
  hasEnded: boolean = false;
  private readonly child: ChildProcess;

  constructor(stateDirectory: string, onProblem: (message: string) => void) {
    // In a session of its own, so that the terminal's Ctrl-C or Ctrl-Z for the daemon does not reach it.
    this.child = spawn(process.execPath, [GOVERNOR, stateDirectory], {
      cwd: "/",
      detached: true,
      stdio: ["pipe", "pipe", "ignore"],
    });
    const end = (problem: string | null): void => {
      this.hasEnded = true;
      if (problem) onProblem(problem);
    };
    this.child.on("error", (error) => end(`The governor could not be started: ${error.message}`));
    this.child.on("exit", (code, signal) => end(code === 0 ? null : `The governor ended with ${signal ?? code}.`));
    // Without descriptors to spare there are no pipes, and "error" says so.
    this.child.stdin?.on("error", () => {});
    if (this.child.stdout) createInterface(this.child.stdout).on("line", onProblem);
  }

  send(order: Order): void {
    this.child.stdin?.write(`${JSON.stringify(order)}\n`);
  }

  /** The governor then releases every login and exits, which is when `onEnded` is called. */
  close(onEnded: () => void = (): void => {}): void {
    if (this.hasEnded) onEnded();
    else this.child.once("exit", onEnded);
    this.child.stdin?.destroy();
    this.child.stdout?.destroy();
    this.child.unref();
  }
}
