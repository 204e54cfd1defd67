import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { Transform } from "node:stream";
import type { Browser, Page } from "playwright-core";
import { afterAll, afterEach, beforeEach, expect, it, onTestFinished } from "vitest";
import { launchChromium } from "../support/browser.js";
import { Lab, processState, until } from "../support/lab.js";
import { needPrograms } from "../support/tools.js";

const HOSTILE_NAME = '<img src=x onerror="document.title=1">\x1b[31m\u202e</a>';
const SHOWN_NAME = '<img src=x onerror="document.title=1">\\x1b[31m\\u202e</a>';

const lab = new Lab();
let browser: Browser;
let page: Page;
let faults: string[];

beforeEach(async (context) => {
  needPrograms(context, "chromium");
  if (!browser) [browser] = await Promise.all([launchChromium(), lab.serve(["--max-running", "2"])]);
  page = await browser.newPage({ viewport: { width: 1200, height: 800 } });
  faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => /Content Security/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).hostname === "127.0.0.1" || faults.push(request.url()));
});
afterEach(async () => {
  if (!page) return;
  await page.close();
  for (const { id } of await lab.api.get("/jobs")) {
    await lab.api.call("POST", `/jobs/${id}/cancel`, { force: true });
    await lab.ended(id);
  }
  expect(faults).toEqual([]);
});
afterAll(() => Promise.all([browser?.close(), lab.close()]));

const see = (text: string | RegExp) => page.getByText(text).first().waitFor();
const press = (name: string) => page.getByRole("button", { name, exact: true }).click();
const follow = (name: string) => page.getByRole("link", { name }).first().click();
const newToken = async () => (await lab.api.call("POST", "/tokens", {})).token;
const signIn = async () => {
  await page.goto(`${lab.url}/#token=${await newToken()}`);
  await see("Sign out");
};
const samplesDrawn = async () => Number(await page.locator(".plot").first().getAttribute("data-samples"));

/** A reverse proxy that serves the daemon under /lab/, and whose line can be cut. */
async function proxy() {
  const sockets = new Set<Socket>();
  const line = { url: "", isCut: false, cut: () => {} };
  const server = createServer((client) => {
    if (line.isCut) return void client.destroy();
    const daemon = connect(Number(new URL(lab.url).port), "127.0.0.1");
    for (const socket of [client, daemon]) sockets.add(socket.on("error", () => {}));
    const rewrite = (text: string) =>
      text.replace(/^(GET|POST|PATCH) (\/lab\/)?/, (_, verb, below) => `${verb} /${below ? "" : "outside"}`);
    const transform = (chunk, _encoding, done) => done(null, Buffer.from(rewrite(chunk.toString("latin1")), "latin1"));
    client.pipe(new Transform({ transform })).pipe(daemon).pipe(client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  line.url = `http://127.0.0.1:${server.address().port}/lab/`;
  line.cut = () => {
    line.isCut = true;
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    line.cut();
    server.close();
  });
  return line;
}

it("follows jobs live, from an empty machine to a queue", async () => {
  await page.goto(`${lab.url}/#/?by=job`);
  await see("Nobody is waiting");
  await see("fairwarp run -- COMMAND");
  await lab.submit("while :; do :; done", { name: "spinner", maxCpus: 0.2 });
  await lab.submit("sleep 600", { name: "sleeper" });
  await lab.submit("true", { name: "latecomer" });
  await page.locator(".holders li", { hasText: /spinner.*[1-9]\d*%/ }).waitFor();
  await page.locator(".reasons li", { hasText: /latecomer.*running slot/ }).waitFor();

  await page.locator(".plot").first().press("ArrowLeft");
  await page.locator(".reading").waitFor();

  await follow("Jobs");
  const names = () => page.locator("tbody .job-link .clip").allTextContents();
  await press("Job");
  await expect.poll(names, { timeout: 10_000 }).toEqual(["latecomer", "sleeper", "spinner"]);
  // Typing must not wait for this event, which a busy browser delivers late.
  await page.evaluate(() => addEventListener("hashchange", (event) => event.stopImmediatePropagation(), true));
  await page.getByLabel("Find jobs").pressSequentially("SLEEP");
  await expect.poll(names, { timeout: 10_000 }).toEqual(["sleeper"]);
  await page.reload();
  await expect.poll(names, { timeout: 10_000 }).toEqual(["sleeper"]);
});

it("shows a viewer no command or log, and acts only with a token", async () => {
  const id = await lab.submit("echo first; until [ -e go ]; do sleep 0.1; done; echo second; exec sleep 600");
  const { pid } = await lab.reaches(id, "running");
  await page.goto(`${lab.url}/#/jobs/${id}`);
  await see("Sign in to read it");
  await see("Measured");
  expect(await page.content()).not.toContain("echo first");

  await press("Pause");
  await page.getByLabel("Token").fill("fw_wrong");
  await press("Use token");
  await see("The token is unknown");
  expect((await lab.job(id)).state).toBe("running");

  await page.getByLabel("Token").fill(await newToken());
  await press("Use token");
  await page.locator(".log", { hasText: "first" }).waitFor();
  await see("echo first");
  lab.write("go", "");
  await page.locator(".log", { hasText: "second" }).waitFor();

  await press("Pause");
  await lab.reaches(id, "paused");
  await press("Resume");
  await press("Cancel job");
  await press("Really cancel it");
  await page.locator(".badge.cancelled").waitFor();
  expect(processState(pid)).toBeNull();
});

it("lets an administrator switch the policy and move beta by keyboard", async () => {
  await page.goto(`${lab.url}/#/allocator`);
  expect(await page.getByRole("button", { name: "drf" }).isDisabled()).toBe(true);
  await signIn();
  expect(page.url()).not.toContain("fw_");
  await follow("Allocator");
  await press("drf");
  await page.getByRole("slider").first().press("ArrowRight");
  await expect.poll(() => lab.api.get("/policy"), { timeout: 10_000 }).toMatchObject({ name: "drf", beta: 3 });
  await follow("History");
  await see("set the policy to drf (beta 3");
});

it("keeps a name and a log made of HTML and escape codes as text, in every view and on a phone", async () => {
  const id = await lab.submit("printf '\\033[31m<b id=bold>red</b>\\033[0m\\n'; while :; do :; done", {
    name: HOSTILE_NAME,
    maxCpus: 0.1,
  });
  await page.setViewportSize({ width: 360, height: 700 });
  await signIn();
  for (const view of ["/?by=job", "/jobs", "/queue", "/allocator?by=job", "/history?by=job&last=5m", `/jobs/${id}`]) {
    await page.goto(`${lab.url}/#${view}`);
    await see(SHOWN_NAME);
    expect(await page.locator("main img").count()).toBe(0);
    expect(await page.evaluate("document.documentElement.scrollWidth"), view).toBe(360);
  }
  await page.locator(".log", { hasText: /^<b id=bold>red<\/b>\n$/ }).waitFor();
  expect(await page.title()).toContain("Fairwarp");
  expect(await lab.ok(["top", "--by", "job"])).toContain("<img src=x oner…");
});

it("works under a sub-path, says when it is cut off, and fills the gap afterwards", async () => {
  const line = await proxy();
  await page.goto(`${line.url}#/?last=15m`);
  await see("Live");
  line.cut();
  await see("This is how things stood");
  const stored = async () =>
    (await lab.api.get("/history", { since: new Date(Date.now() - 900_000).toISOString() })).samples.length;
  const before = await stored();
  await lab.submit("sleep 600", { name: "unseen" });
  await until(async () => (await stored()) >= before + 2);

  line.isCut = false;
  await page.locator(".card", { hasText: "1 running" }).waitFor();
  // Without the missed samples, the page would stay behind the store for ever.
  await until(async () => (await stored()) <= (await samplesDrawn()));
});

it("shows a pool with a link to each machine", async () => {
  const [here] = await lab.api.get("/nodes");
  const others = [
    { ...here, name: "far", url: "http://127.0.0.1:1/far" },
    { ...here, name: "odd", url: "javascript:alert(1)", state: "down" },
  ];
  await page.route("**/api/v1/nodes", (route) => route.fulfill({ json: [here, ...others] }));
  await page.goto(lab.url);
  await follow("Pool");
  await see("up, of 3");
  const links = await page.locator(".machines h2 a").evaluateAll((all) => all.map((link) => link.getAttribute("href")));
  expect(links).toEqual(["#/", "http://127.0.0.1:1/far/"]);
});

it("comes back after the daemon is killed, with its history and its sign-in", async () => {
  await lab.submit("sleep 600", { name: "survivor" });
  await signIn();
  const before = await until(async () => (await samplesDrawn()) > 3 && samplesDrawn());
  await lab.killDaemon();
  await see("Disconnected");
  await lab.serve(["--port", new URL(lab.url).port]);
  await see("Live");
  await until(async () => (await samplesDrawn()) > before);
  await follow("Jobs");
  await see("survivor");
  await see("Sign out");
});
