import { EventEmitter } from "node:events";
import { describe, expect, it, vi } from "vitest";
import { applyMessage } from "../../src/model/overview.js";
import { FRAMES_PER_PING, StreamAudience } from "../../src/monitor/audience.js";
import { overviewOf } from "../../src/monitor/overview.js";
import { Recorder } from "../../src/monitor/recorder.js";
import { answerSchema } from "../support/answers.js";
import { member, virtualLab } from "../support/virtual-lab.js";

class Viewer extends EventEmitter {
  bufferedAmount = 0;
  buffers: Buffer[] = [];
  ending: string | null = null;
  pongs = 0;
  send = (buffer: Buffer) => this.buffers.push(buffer);
  ping = () => this.bufferedAmount === 0 && this.emit("pong");
  pong = () => this.pongs++;
  terminate = () => this.end("dropped");

  get messages() {
    return this.buffers.map((buffer) => JSON.parse(buffer.toString()));
  }

  private end(how: string) {
    this.ending = how;
    this.emit("close");
  }
}

async function watchedLab(flags = {}) {
  const lab = await virtualLab(flags);
  const overview = vi.fn(() => overviewOf(lab.services));
  const audience = new StreamAudience(overview);
  lab.services.recorder.on("sample", (takenAtMs) => audience.broadcast(takenAtMs));
  lab.services.events.on("event", (event) => audience.announce(event));
  const join = () => {
    const viewer = new Viewer();
    audience.admit(viewer);
    return viewer;
  };
  return { ...lab, overview, join };
}

const byId = (overview) => ({ ...overview, jobs: overview.jobs.toSorted((a, b) => a.number - b.number) });

describe("the stream", () => {
  it("sends a snapshot, and then changes that add up to the next snapshot", async () => {
    const { submit, pass, call, join } = await watchedLab({ gpus: 1, maxRunning: 3 });
    const early = join();
    const hog = submit("hog");
    submit("trainer", {}, member("one"));
    submit("failing", { array: "1-60" });
    pass(3);
    await call("pauseJob", { id: hog });
    await call("changePolicy", { body: { name: "drf" } });
    pass(90);

    const { messages } = early;
    expect(messages.map(({ type }) => type)).toEqual(["snapshot", ...Array(93).fill("update")]);
    for (const message of messages) expect(answerSchema("openStream").parse(message)).toEqual(message);
    expect(byId(messages.reduce(applyMessage, null))).toEqual(byId(applyMessage(null, join().messages[0])));
    expect(messages.flatMap(({ events = [] }) => events)).toMatchObject([{ kind: "policy" }]);
    expect(messages.filter(({ removedJobs }) => removedJobs)).not.toEqual([]);
    expect(messages.at(-1)).not.toHaveProperty("jobs");
    expect(messages.at(-1)).not.toHaveProperty("status");
  });

  it("builds nothing for nobody, and one buffer for everybody", async () => {
    const { submit, pass, join, overview } = await watchedLab();
    submit("hog");
    pass(5);
    expect(overview).not.toHaveBeenCalled();
    const [one, other] = [join(), join()];
    pass(2);
    expect(overview).toHaveBeenCalledTimes(3);
    expect(one.buffers.map((buffer, at) => buffer === other.buffers[at])).toEqual([true, true, true]);
  });

  it("writes nothing to a viewer that is behind, and then gives it a snapshot", async () => {
    const { pass, join } = await watchedLab();
    const slow = join();
    slow.bufferedAmount = 1;
    slow.emit("ping");
    pass(5);
    slow.bufferedAmount = 0;
    pass(2);
    expect(slow.messages.map(({ type }) => type)).toEqual(["snapshot", "snapshot", "update"]);
    expect(slow.pongs).toBe(0);
  });

  it("drops a stalled viewer, and keeps the others", async () => {
    const { pass, join } = await watchedLab();
    const [stalled, well] = [join(), join()];
    stalled.bufferedAmount = 1;
    pass(2 * FRAMES_PER_PING);
    expect([stalled.ending, well.ending]).toEqual(["dropped", null]);
  });

  it("holds no command, folder or environment", async () => {
    const { submit, pass, join } = await watchedLab();
    const viewer = join();
    submit("hog", { name: "open", command: ["hog", "secret"], cwd: "/secret", environment: { KEY: "secret" } });
    submit("hog", { name: "missing", command: ["secret"] });
    pass(3);
    const text = Buffer.concat(viewer.buffers).toString();
    expect(text).toContain('"failed"');
    expect(text).not.toContain("secret");
  });

  it("puts a job's time limit off by its pauses, and does not send its row again for that", async () => {
    const { submit, pass, call, join, inSeconds } = await watchedLab();
    const id = submit("idle", { timeLimitSeconds: 50 });
    pass(34);
    await call("pauseJob", { id });
    pass(30);
    await call("resumeJob", { id });
    const viewer = join();
    expect(viewer.messages[0].jobs).toMatchObject([
      { timeLimitAt: inSeconds(16), runs: [{ pauses: [{ from: inSeconds(-30), until: inSeconds(0) }] }] },
    ]);
    pass(5);
    expect(viewer.messages.slice(1).filter(({ jobs }) => jobs)).toEqual([]);
  });

  it("follows a lost job that turns out to have ended otherwise, or to be waiting", async () => {
    const { submit, pass, call, services } = await watchedLab();
    const id = submit("two-seconds");
    pass(5);
    const job = services.jobs.get(id)!;
    const statesAfter = async (phase) => {
      services.jobs.overwrite([{ ...job, phase }]);
      return (await call("getOverview")).jobs.map(({ state }) => state);
    };
    expect(await statesAfter({ ...job.phase, state: "lost" })).toEqual(["lost"]);
    expect(await statesAfter(job.phase)).toEqual(["completed"]);
    expect(await statesAfter({ kind: "queued", held: true })).toEqual(["queued"]);
  });

  it("lists the front of each user's queue, and counts the rest", async () => {
    const { submit, pass, call } = await watchedLab({ maxRunning: 1 });
    submit("idle", { array: "1-500" }, member("one"));
    pass(1);
    const last = submit("idle", {}, member("other"));
    const { jobs, node } = await call("getOverview");
    expect(node.queued).toBe(500);
    expect(jobs).toHaveLength(52);
    expect(jobs.at(-1).id).toBe(last);
  });
});

describe("the recorder", () => {
  it("totals each user's jobs", async () => {
    const { submit, pass, services } = await watchedLab();
    submit("hog", { array: "1-3" }, member("one"));
    submit("hog", {}, member("other"));
    pass(10);
    const { users, jobs } = services.recorder.latest!;
    expect(users.map(({ name, measured }) => [name, measured.cpu])).toEqual([
      ["one", expect.closeTo(0.5, 1)],
      ["other", expect.closeTo(0.5, 1)],
    ]);
    expect(jobs[0]).toMatchObject({ limit: "contended", limitedBy: "cpu" });
  });

  it("gives jobs that run together different colours, which outlast others' exits and a restart", async () => {
    const { submit, pass, services } = await watchedLab();
    const colours = ({ latest }) => Object.fromEntries(latest.jobs.map(({ id, colour }) => [id, colour]));
    submit("two-seconds", { array: "1-5" }, member("one"));
    submit("idle", { array: "1-3" }, member("other"));
    pass(1);
    const first = colours(services.recorder);
    pass(5);
    submit("idle", { array: "1-5" }, member("other"));
    pass(2);
    const later = colours(services.recorder);
    expect(new Set(Object.values(later)).size).toBe(8);
    expect(Object.keys(later).filter((id) => later[id] === first[id])).toHaveLength(3);

    services.recorder.flush();
    const restarted = new Recorder(services);
    pass(1);
    expect(colours(restarted)).toEqual(later);
    expect(restarted.colourOfUser("other")).toBe(1);
  });

  it("marks a restart that changes the policy, and no other", async () => {
    const { call, services, inSeconds } = await watchedLab();
    const configured = services.executor.policy;
    const marks = async () => (await call("getHistory", { query: { since: inSeconds(-60) } })).events;
    new Recorder(services);
    expect(await marks()).toEqual([]);
    await call("changePolicy", { body: { beta: 8 } });
    services.executor.setPolicy(configured);
    new Recorder(services);
    new Recorder(services);
    expect(await marks()).toMatchObject([
      {},
      { kind: "policy", text: expect.stringMatching(/^A restart.*was.*beta 8/) },
    ]);
  });

  it("carries on when samples cannot be stored", async () => {
    const { pass, join, services } = await watchedLab();
    const viewer = join();
    services.database.pragma("query_only = ON");
    pass(20);
    expect(viewer.messages).toHaveLength(21);
  });
});
