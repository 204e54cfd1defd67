import { randomBytes } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, vi } from "vitest";
import type { ProcessLaunch } from "../../../src/host/processes.js";
import { connectToStream, dismissClient } from "../../../src/host/stream/connect.js";
import { encodeFrame, TO_SUPERVISOR } from "../../../src/host/stream/frames.js";
import { type Parting, StreamClient } from "../../../src/host/stream/stream-client.js";
import type { WindowSize } from "../../../src/model/window.js";
import { need } from "../../support/tools.js";
import { type Rig, type RigJob, startOf, stateOf } from "./rig.js";
import { PATIENCE, testWith } from "./rig-test.js";

const test = testWith("signals");
const SIZE = { rows: 30, columns: 100 };
let sockets = 0;

function start(rig: Rig, script: string, terminal: WindowSize | null, overrides: Partial<ProcessLaunch> = {}) {
  const stream = { path: join(rig.home, `${++sockets}.sock`), terminal, awaitsClient: true, ...overrides.stream };
  return rig.shell(script, { ...overrides, stream });
}

/** A terminal that nobody has attached to yet. */
function startDetached(rig: Rig, script: string) {
  return rig.shell(script, {
    stream: { path: join(rig.home, `${++sockets}.sock`), terminal: SIZE, awaitsClient: false },
  });
}

class Viewer {
  readonly pieces = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  replay = "";
  socket!: Socket;
  /** While set, output is not confirmed, and its callbacks gather here. */
  held: Array<() => void> | null = null;
  readonly client = new StreamClient({
    stdout: this.sink("stdout"),
    stderr: this.sink("stderr"),
    joined: (replay) => {
      this.replay = replay?.toString() ?? "";
    },
  });

  get stdout() {
    return Buffer.concat(this.pieces.stdout);
  }

  async join(job: RigJob, mayBreak = false): Promise<Parting> {
    await job.started;
    this.socket = (await connectToStream(job.launch.stream!.path))!;
    return this.client.converse({ incoming: this.socket, outgoing: this.socket, mayBreak });
  }

  sees(text: string | RegExp) {
    return vi.waitFor(() => expect(this.stdout.toString()).toMatch(text), PATIENCE);
  }

  private sink(name: "stdout" | "stderr") {
    return {
      write: (bytes: Buffer, done: () => void) => {
        this.pieces[name].push(bytes);
        if (this.held) this.held.push(done);
        else done();
      },
    };
  }
}

describe("a job on pipes", () => {
  test("gives its client both streams whole and its status, past the log's cap", async ({ rig }) => {
    const job = start(rig, "cat; echo done >&2; exit 3", null, { logLimitBytes: 1000 });
    const viewer = new Viewer();
    const input = randomBytes(5e6);
    viewer.client.input.end(input);
    expect(await viewer.join(job)).toEqual({ kind: "exited", exitCode: 3 });
    expect(viewer.stdout.equals(input)).toBe(true);
    expect(viewer.pieces.stderr.join("")).toBe("done\n");
    await vi.waitFor(() => expect(existsSync(job.launch.stream!.path)).toBe(false), PATIENCE);
  });

  test("loses and repeats no byte, in or out, however often the connection breaks", async ({ rig }) => {
    const job = start(rig, "cat", null);
    const viewer = new Viewer();
    const input = randomBytes(8e6);
    viewer.client.input.end(input);
    let breaks = 0;
    let brokenAt = 0;
    const { push } = viewer.pieces.stdout;
    viewer.pieces.stdout.push = (bytes) => {
      brokenAt += bytes.length;
      if (brokenAt > 150_001) [brokenAt] = [0, viewer.socket.destroy()];
      return push.call(viewer.pieces.stdout, bytes);
    };
    while ((await viewer.join(job, true)).kind === "broken") breaks++;
    expect(breaks).toBeGreaterThan(20);
    expect(viewer.stdout.equals(input)).toBe(true);
    expect(viewer.client.lostBytes).toBe(0);
  });

  test("keeps its output for a client that comes after it has ended", async ({ rig }) => {
    const job = start(rig, "seq 3", null);
    await job.ended;
    const viewer = new Viewer();
    expect(await viewer.join(job)).toEqual({ kind: "exited", exitCode: 0 });
    expect(viewer.stdout.toString()).toBe("1\n2\n3\n");
  });

  test("is held back by a slow reader, and still gets signals behind unread input", async ({ rig }) => {
    const job = start(rig, "exec yes", null);
    const viewer = new Viewer();
    viewer.held = [];
    viewer.client.input.write(Buffer.alloc(4e6));
    const parting = viewer.join(job);
    await vi.waitFor(() => expect(viewer.stdout.length).toBeGreaterThan(1e6), PATIENCE);
    await sleep(100);
    expect(viewer.stdout.length).toBeLessThan(1.2e6);
    viewer.client.signal("SIGSTOP");
    viewer.client.signal("SIGINT");
    expect(await parting).toEqual({ kind: "exited", exitCode: 130 });
  });

  test("runs on into its log, with its input ended, once its client has gone for good", async ({ rig }) => {
    const job = start(rig, "echo up; cat; seq 500000", null);
    const viewer = new Viewer();
    void viewer.join(job);
    await viewer.sees("up");
    viewer.socket.destroy();
    expect(await job.ended).toMatchObject({ exitCode: 0 });
    expect(job.log()).toMatch(/\n500000\n$/);
    await vi.waitFor(() => expect(stateOf(startOf(job).supervisorPid)).toBe(null), PATIENCE);
  });

  test("tells a client that was given up on how much it has missed", async ({ rig }) => {
    const job = start(rig, "seq 500000; exec sleep 60", null);
    await job.started;
    await dismissClient(job.launch.stream!.path, 1);
    await vi.waitFor(() => expect(job.log()).toMatch(/\n500000\n$/), PATIENCE);
    const viewer = new Viewer();
    void viewer.join(job);
    await vi.waitFor(() => expect(viewer.client.lostBytes).toBe(job.log().length), PATIENCE);
  });

  test("hands the input that one run left to the next", async ({ rig }) => {
    const viewer = new Viewer();
    const first = start(rig, "exec <&-; echo closed; until [ -e go ]; do sleep 0.02; done", null);
    const parting = viewer.join(first);
    await viewer.sees("closed");
    viewer.client.input.end("for the second\n");
    await rig.shell("touch go").ended;
    await parting;
    viewer.client.beginRun();
    await viewer.join(start(rig, "cat", null));
    expect(viewer.stdout.toString()).toBe("closed\nfor the second\n");
  });

  test("drops a connection that sends an oversized frame, and serves the next", async ({ rig }) => {
    const job = start(rig, "cat", null);
    await job.started;
    const socket = (await connectToStream(job.launch.stream!.path))!;
    socket.resume().write(encodeFrame(TO_SUPERVISOR.hello, Buffer.alloc(100_000)));
    await new Promise((resolve) => socket.on("close", resolve));
    const viewer = new Viewer();
    viewer.client.input.end("still here");
    await viewer.join(job);
    expect(viewer.stdout.toString()).toBe("still here");
  });
});

describe("a job on a terminal", () => {
  test("controls it, has its size, and hears of a new one", async ({ rig }) => {
    const job = start(rig, "trap 'stty size; exit' WINCH; stty size </dev/tty; while :; do sleep 0.02; done", SIZE);
    const viewer = new Viewer();
    const parting = viewer.join(job);
    await viewer.sees("30 100\r\n");
    viewer.client.resize({ rows: 50, columns: 132 });
    await parting;
    expect(viewer.stdout.toString()).toBe("30 100\r\n50 132\r\n");
  });

  test("gives Ctrl-Z and Ctrl-C to its foreground command, and its shell goes at once when ended", async ({ rig }) => {
    const job = start(rig, "exec bash --norc", SIZE);
    const viewer = new Viewer();
    const parting = viewer.join(job);
    viewer.client.input.write("cat -n\nfirst\n");
    await viewer.sees(/1\tfirst/);
    viewer.client.input.write("\x1a");
    await viewer.sees(/Stopped +cat/);
    viewer.client.input.write("fg; echo status $?\nsecond\n");
    await viewer.sees(/2\tsecond/);
    viewer.client.input.write("\x03");
    await viewer.sees(/\^C.*[#$] $/s);
    rig.processes.terminate(job.id, "SIGTERM", 60);
    expect(await parting).toEqual({ kind: "exited", exitCode: 129 });
  });

  test("delivers all that it printed just before it ended", async ({ rig }) => {
    const viewer = new Viewer();
    await viewer.join(start(rig, "seq 300000", SIZE));
    expect(viewer.stdout.toString().split("\r\n").length).toBe(300_001);
  });

  test("reads the end of an input that was piped in", async ({ rig }) => {
    const viewer = new Viewer();
    viewer.client.input.end("one two\nthree");
    await viewer.join(start(rig, "wc -w", SIZE));
    expect(viewer.stdout.toString()).toMatch(/three3\r\n$/);
  });

  test("runs unattended, and replays its modes and recent output to a late client", async ({ rig }) => {
    const job = startDetached(rig, "printf '\\e[?1049h\\e[?25;2004l\\e[?1000h\\e[?1000l\\e='; seq 400000; cat");
    await vi.waitFor(() => expect(job.log()).toMatch(/\n400000\r\n$/), PATIENCE);
    const viewer = new Viewer();
    void viewer.join(job);
    viewer.client.input.write("typed\n");
    await viewer.sees(/^typed\r\ntyped\r\n$/);
    const [modes, ...lines] = viewer.replay.split("\n");
    expect(modes).toBe("\x1b=\x1b[?25l\x1b[?1049h");
    expect(lines.slice(0, -1).map(Number)).toEqual(lines.slice(1).map((_, at) => 400_002 - lines.length + at));
    expect(viewer.replay.length).toBeGreaterThan(65_000);
    expect(viewer.replay.length).toBeLessThan(80_000);
  });

  test("passes to the client that came last, and tells the one before", async ({ rig }) => {
    const job = startDetached(rig, "cat");
    const [first, second] = [new Viewer(), new Viewer()];
    const firstParting = first.join(job);
    first.client.input.write("one\n");
    await first.sees("one\r\none\r\n");
    const secondParting = second.join(job);
    expect(await firstParting).toEqual({ kind: "broken" });
    expect(await first.join(job)).toEqual({ kind: "displaced" });
    await dismissClient(job.launch.stream!.path, first.client.id);
    second.client.input.write("two\n");
    await second.sees("two\r\ntwo\r\n");
    expect(second.replay).toBe("one\r\none\r\n");
    second.client.leave();
    expect(await secondParting).toEqual({ kind: "left" });
    expect(stateOf(await job.started)).not.toBe(null);
  });

  test("belongs to its owner alone, as its socket does", async ({ rig, skip }) => {
    need({ skip }, process.getuid!() === 0, "root");
    const job = start(rig, 'stat -c "%u %a" "$(tty)" >"$(tty)"', SIZE, { owner: { uid: 65534, gid: 65534 } });
    await job.started;
    const { uid, mode } = statSync(job.launch.stream!.path);
    expect([uid, mode & 0o077]).toEqual([65534, 0]);
    const viewer = new Viewer();
    await viewer.join(job);
    expect(viewer.stdout.toString()).toBe("65534 600\r\n");
  });
});
