import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { Transform } from "node:stream";
import { expect, onTestFinished } from "vitest";
import { type Lab, until } from "../../support/lab.js";
import { eventually, it } from "./support.js";

const HOSTILE_NAME = '<img src=x onerror="document.title=1">\x1b[31m\u202e</a>';
const SHOWN_NAME = '<img src=x onerror="document.title=1">\\x1b[31m\\u202e</a>';

/** A reverse proxy that serves the daemon under /lab/, and whose line can be cut. */
async function proxy(lab: Lab) {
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

it("follows jobs live, from an empty machine to a queue in order of expected start", async ({ tab, lab }) => {
  const { page } = tab;
  await tab.open(lab, "/?by=job");
  await tab.see("Nobody is waiting");
  await tab.see("fairwarp run -- COMMAND");
  await lab.submit("while :; do :; done", { name: "spinner", maxCpus: 0.2, timeLimitSeconds: 600 });
  await lab.submit("sleep 600", { name: "sleeper", timeLimitSeconds: 600 });
  await lab.submit("true", { name: "tomorrow", beginAt: new Date(Date.now() + 20 * 3600_000).toISOString() });
  await lab.submit("true", { name: "latecomer" });
  await page.locator(".holders li", { hasText: /spinner.*[1-9]\d*%/ }).waitFor();
  await page.locator(".reasons li", { hasText: /latecomer.*Expected to start by .*, in \d+m.*running slot/ }).waitFor();
  await page.locator(".plot").first().press("ArrowLeft");
  await page.locator(".reading").waitFor();

  await tab.follow("Queue");
  await tab.see(/in 19h59m/);
  expect((await tab.texts(".lane .job-link .clip")).slice(2, 4)).toEqual(["latecomer", "tomorrow"]);
  expect(await tab.texts("[aria-current=true]")).toEqual(["1d"]);
  expect(await page.locator(".track .will-wait").count()).toBe(2);

  await tab.follow("Jobs");
  await tab.press("Job");
  await eventually(async () => expect(await tab.jobNames()).toEqual(["latecomer", "sleeper", "spinner", "tomorrow"]));
});

it("keeps a name and a log made of HTML and escape codes as text, in every view and on a phone", async ({
  tab,
  lab,
}) => {
  const { page } = tab;
  const id = await lab.submit(
    "printf '\\033]0;title\\007\\033[31m<b id=bold>red</b>\\033[0m\\n'; while :; do :; done",
    {
      name: HOSTILE_NAME,
      maxCpus: 0.1,
    },
  );
  await page.setViewportSize({ width: 360, height: 700 });
  await tab.signIn(lab);
  for (const view of [
    "/?by=job",
    "/jobs",
    "/queue",
    "/pool",
    "/allocator?by=job",
    "/history?by=job&last=5m",
    `/jobs/${id}`,
  ]) {
    await tab.open(lab, view);
    await tab.see(SHOWN_NAME);
    expect(await page.locator("main img").count()).toBe(0);
    expect(await page.evaluate("document.documentElement.scrollWidth"), view).toBe(360);
  }
  await page.locator(".log", { hasText: /^<b id=bold>red<\/b>$/ }).waitFor();
  expect(await page.title()).toContain("Fairwarp");
  expect(await lab.ok(["top", "--by", "job"])).toContain("<img src=x oner…");
});

it("works under a sub-path, says when it is cut off, and fills the gap afterwards", async ({ tab, lab }) => {
  const line = await proxy(lab);
  await tab.page.goto(`${line.url}#/?last=15m`);
  await tab.see("Live");
  line.cut();
  await tab.see("This is how things stood");
  const stored = async () =>
    (await lab.api.get("/history", { since: new Date(Date.now() - 900_000).toISOString() })).samples.length;
  const before = await stored();
  await lab.submit("sleep 600", { name: "unseen" });
  await until(async () => (await stored()) >= before + 2);

  line.isCut = false;
  await tab.page.locator(".card", { hasText: "1 running" }).waitFor();
  // Without the missed samples, the page would stay behind the store for ever.
  const drawn = async () => Number(await tab.page.locator(".plot").first().getAttribute("data-samples"));
  await until(async () => (await stored()) <= (await drawn()));
});

it("words a resource's idle part so that it cannot be read as its use", async ({ tab, lab }) => {
  const real = await lab.api.get("/overview");
  const sample = { ...real.sample, resources: { cpu: { used: 0.1, outside: 0.03, price: 0 } } };
  await tab.page.route("**/history?*", (route) => route.abort());
  await tab.page.routeWebSocket(/stream/, (socket) =>
    socket.send(JSON.stringify({ ...real, type: "snapshot", sample })),
  );
  await tab.open(lab, "/");
  await tab.page.locator(".card", { hasText: /87% of CPU is idle13% of it is in use$/ }).waitFor();
});

it("links to each machine of a pool, if its address is a web address", async ({ tab, lab }) => {
  const [here] = await lab.api.get("/nodes");
  const others = [
    { ...here, name: "far", url: "http://127.0.0.1:1/far" },
    { ...here, name: "odd", url: "javascript:alert(1)", state: "down" },
  ];
  await tab.page.route("**/api/v1/nodes", (route) => route.fulfill({ json: [here, ...others] }));
  await tab.open(lab, "/");
  await tab.follow("Pool");
  await tab.see("up, of 3");
  const links = tab.page.locator(".machines h2 a");
  expect(await links.evaluateAll((all) => all.map((link) => link.getAttribute("href")))).toEqual([
    "#/",
    "http://127.0.0.1:1/far/",
  ]);
});

it("says which events a history leaves out, and gives a young daemon's year in its own seconds", async ({
  tab,
  lab,
}) => {
  const { node } = await lab.api.get("/status");
  await lab.api.call("PATCH", "/policy", { beta: 6 });
  for (let count = 0; count < 200; count++) await lab.api.call("PATCH", `/nodes/${node}`, { draining: false });
  await tab.open(lab, "/history?last=365d");
  await tab.see(/leave out \d+ earlier event/);
  await tab.see(/Each point is (one second|a mean over 10s)/);
  await tab.follow("Show them");
  await tab.see("(beta 6,");
});
