import { describe, expect } from "vitest";
import type { Job } from "../../../src/model/job.js";
import { formatDuration } from "../../../src/model/units.js";
import { EtcdPool } from "../../support/etcd.js";
import { type Lab, until } from "../../support/lab.js";
import { needPrograms } from "../../support/tools.js";
import { eventually, FLAGS, it, revive, type Tab } from "./support.js";

const clock = (time: string) => time.slice(11, 19);
const badgeOf = ({ state, exitCode }) => (state === "failed" && exitCode !== null ? `failed (${exitCode})` : state);
const withClocks = (sentence: string) => sentence.replace(/\d{4}-\d\d-\d\dT(\d\d:\d\d:\d\d)[.\d]*Z/g, "$1");
/** A running job's time moves on between the command and the page. */
const runTimeOf = ({ state, runSeconds }) => (state === "running" ? expect.any(String) : formatDuration(runSeconds));
const json = async (lab: Lab, ...words: string[]) => JSON.parse(await lab.ok([...words, "--json"]));

/** The beginnings of the stretches that a job's runs make, as the Queue's tooltips word them. */
function stretchesOf({ runs }: Job): string[] {
  return runs.flatMap(({ startedAt, pauses }) => [
    `ran: ${clock(startedAt)}`,
    ...pauses.flatMap(({ from, until }) => [`paused: ${clock(from)}`, ...(until ? [`ran: ${clock(until)}`] : [])]),
  ]);
}

async function compareJobs(tab: Tab, jobs: Job[]) {
  const rows = await tab.table("jobs");
  expect(rows).toHaveLength(jobs.length);
  for (const job of jobs) {
    expect(rows.find((row) => row.Job === job.name + job.id)).toMatchObject({
      User: job.user,
      State: badgeOf(job),
      "Run time": job.startedAt ? runTimeOf(job) : "",
      Why: expect.stringContaining(withClocks(job.reason ?? "")),
    });
  }
}

async function compareQueue(tab: Tab, jobs: Job[]) {
  const lanes = await tab.page.locator(".lanes .lane").evaluateAll((all) =>
    all.map((lane) => ({
      id: lane.querySelector(".id").textContent,
      group: lane.parentElement.firstChild.firstChild.textContent,
      note: lane.querySelector(".note").textContent,
      stretches: [...lane.querySelectorAll(".ran, .paused")].map(({ title }) => title.replace(/ to .*/, "")),
    })),
  );
  for (const job of jobs) {
    const { group, note, stretches } = lanes.find(({ id }) => id === job.id) ?? {};
    expect(group).toBe({ running: "Running", paused: "Paused", queued: "Waiting" }[job.state] ?? "Just ended");
    expect(stretches).toEqual(stretchesOf(job));
    expect(note).toContain(withClocks(job.reason ?? ""));
    if (job.state === "queued") expect(note).toContain(`Time limit ${formatDuration(job.timeLimitSeconds)}`);
    if (job.state === "running") expect(note).toMatch(/^At most \d+m\w* left/);
    if (job.expectedStartAt) {
      const shownMs = Date.parse(
        `${job.expectedStartAt.slice(0, 11)}${/start by .*?(\d\d:\d\d:\d\d)/.exec(note)?.[1]}Z`,
      );
      expect(Math.abs(shownMs - Date.parse(job.expectedStartAt))).toBeLessThan(2000);
    }
  }
}

async function compareRuns(tab: Tab, job: Job) {
  expect(await tab.table("runs")).toMatchObject(
    job.runs.map((run) => ({ State: badgeOf(run), Started: clock(run.startedAt), "Run time": runTimeOf(run) })),
  );
}

/** Takes jobs through pause, preemption, retry and a restart, and sets the page beside `ps --json` after each. */
async function liveThrough(tab: Tab, lab: Lab, flags: string[], place = {}) {
  const act = (id: string, action: string) => lab.api.call("POST", `/jobs/${id}/${action}`, {});
  const submit = (name: string, line: string, settings = {}) =>
    lab.submit(line, { name: `lived-${name}`, timeLimitSeconds: 3000, ...place, ...settings });
  const compare = async (shownId: string) => {
    let jobs: Job[] = [];
    const check = (comparison: () => Promise<void>) =>
      eventually(async () => {
        try {
          await comparison();
        } catch (error) {
          // The command may have been the one that was behind.
          jobs = (await json(lab, "ps", "--all", "--limit", "4")).filter(({ name }) => name.startsWith("lived-"));
          throw error;
        }
      });
    await tab.open(lab, "/jobs?find=lived-");
    await check(async () => {
      expect(jobs).not.toEqual([]);
      await compareJobs(tab, jobs);
    });
    await tab.open(lab, "/queue");
    await check(() => compareQueue(tab, jobs));
    await tab.open(lab, `/jobs/${shownId}`);
    await check(() =>
      compareRuns(
        tab,
        jobs.find(({ id }) => id === shownId),
      ),
    );
  };

  const victim = await submit("victim", "sleep 600");
  const steady = await submit("steady", "sleep 600", { preempt: "never" });
  for (const id of [victim, steady]) await lab.reaches(id, "running");
  const flaky = await submit("flaky", "exit 3", { retries: 2, timeLimitSeconds: 4000 });
  await until(async () => (await lab.job(flaky)).expectedStartAt);
  await act(victim, "pause");
  await compare(victim);
  await act(victim, "resume");

  const urgent = await submit("urgent", "sleep 600", { priority: 5 });
  await lab.reaches(urgent, "running");
  expect(await lab.job(victim)).toMatchObject({ state: "paused", cause: "preempted" });
  await compare(victim);

  for (const id of [urgent, steady]) await act(id, "cancel");
  await lab.reaches(victim, "running");
  await lab.reaches(flaky, "failed");
  expect((await lab.job(flaky)).runs).toHaveLength(3);
  await compare(flaky);

  await lab.killDaemon();
  await tab.see("Disconnected");
  await revive(lab, flags);
  await tab.miss("Disconnected");
  await compare(victim);
  await compareOtherViews(tab, lab);
  return victim;
}

async function compareOtherViews(tab: Tab, lab: Lab) {
  const [[user], { name, beta }, nodes] = await Promise.all(
    ["users", "policy", "nodes"].map((word) => json(lab, word)),
  );
  const here = nodes.find(({ url }) => url === lab.url);
  await tab.open(lab, "/");
  await tab.see(`${here.running} running, ${here.queued} waiting`);
  await tab.open(lab, "/users");
  await tab.see(`Jobs: ${user.running} running, ${user.queued} waiting`);
  await tab.open(lab, "/allocator");
  await tab.see(`Beta ${beta}`);
  expect(await tab.texts("[aria-pressed=true]")).toEqual([name]);
  await tab.open(lab, "/history");
  const usage = await json(lab, "usage");
  const hours = usage.map((row) => ({ User: row.user, "CPU hours": (row.cpuSeconds / 3600).toFixed(2) }));
  await eventually(async () => expect(await tab.table("usage")).toMatchObject(hours));
}

describe.concurrent("agrees with the commands through pause, preemption, retry and restart", () => {
  it("on one machine", async ({ tab, lab }) => {
    await tab.signIn(lab);
    await liveThrough(tab, lab, FLAGS);
    await tab.see("Sign out");
  });

  it("on a pool's machine that is not the lead", async ({ tab, skip, onTestFinished }) => {
    needPrograms({ skip }, "etcd");
    const pool = await new EtcdPool().start();
    onTestFinished(() => pool.close());
    const lead = await pool.add("lead", FLAGS);
    const other = await pool.add("other", FLAGS);
    expect(await other.api.get("/nodes")).toMatchObject([{ lead: true }, { lead: false }]);
    const flags = [...FLAGS, "--etcd", pool.urls[0], "--node", "other"];
    const victim = await liveThrough(tab, other, flags, { requestedNode: "lead" });

    await tab.signIn(other);
    const talker = await other.submit("echo afar", { requestedNode: "lead" });
    await tab.open(other, `/jobs/${talker}`);
    await tab.page.locator(".log", { hasText: "afar" }).waitFor();
    await tab.follow("Pool");
    await tab.page.locator(".machines .panel", { hasText: new RegExp(`^lead.*${victim}`) }).waitFor();

    await lead.stop();
    await tab.see("up, of 2");
    await tab.page.locator(".badge.down").waitFor();
    await tab.follow("History");
    await tab.see("This leaves out lead, which is down.");
  });
});
