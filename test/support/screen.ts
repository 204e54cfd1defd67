import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, vi } from "vitest";
import { CLI, type Lab } from "./lab.js";

/** A real terminal emulator, which is a tmux of its own, with a user's shell in it. There, `fw` is the command. */
export class Screen {
  private readonly folder: string = mkdtempSync(join(tmpdir(), "fairwarp-screen-"));

  async open(lab: Lab, columns: number = 100, rows: number = 30): Promise<this> {
    const profile = `PS1='inside$ '; PATH='${process.env.PATH}'; unset TMUX\n`;
    lab.write(".bash_profile", profile);
    lab.write(".outer", `PS1='outside$ '; fw() { '${process.execPath}' '${CLI}' "$@"; }\n`);
    const variables = [`FAIRWARP_HOME=${lab.home}`, `HOME=${lab.work}`, "SHELL=/bin/bash", "LANG=C.UTF-8"];
    const size = ["-x", String(columns), "-y", String(rows)];
    const shell = ["env", ...variables, "bash", "--noprofile", "--rcfile", ".outer"];
    await this.tmux("-f", "/dev/null", "-u", "new-session", "-d", "-c", lab.work, ...size, ...shell);
    await this.shows("outside$");
    return this;
  }

  /** Keys by tmux's names, such as C-c and Enter. */
  async press(...keys: string[]): Promise<void> {
    await this.tmux("send-keys", ...keys);
  }

  async enter(line: string): Promise<void> {
    await this.tmux("send-keys", "-l", `${line}\r`);
  }

  async resize(columns: number, rows: number): Promise<void> {
    await this.tmux("resize-window", "-x", String(columns), "-y", String(rows));
  }

  async text(): Promise<string> {
    return (await this.tmux("capture-pane", "-p")).trimEnd();
  }

  shows(pattern: string | RegExp): Promise<string> {
    return vi.waitFor(
      async () => {
        const text = await this.text();
        expect(text).toMatch(pattern);
        return text;
      },
      { timeout: 30_000, interval: 50 },
    );
  }

  /** The emulator's own state, by the names of tmux's formats. */
  async state(...names: string[]): Promise<string> {
    return (await this.tmux("display-message", "-p", names.map((name) => `#{${name}}`).join(" "))).trim();
  }

  /** As closing the window, or losing the connection. */
  async close(): Promise<void> {
    await this.tmux("kill-server").catch(() => {});
    rmSync(this.folder, { recursive: true, force: true });
  }

  private async tmux(...args: string[]): Promise<string> {
    return (await promisify(execFile)("tmux", ["-S", join(this.folder, "socket"), ...args])).stdout;
  }
}
