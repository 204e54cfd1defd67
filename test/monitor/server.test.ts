import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { WebSocket } from "ws";
import { PortGate } from "../../src/monitor/gate.js";
import { ROUTES } from "../../src/monitor/routes.js";
import { listenOnPort } from "../../src/monitor/server.js";
import { answerSchema, describedAnswers } from "../support/answers.js";
import { scratchFolder } from "../support/scratch.js";
import { needPrograms } from "../support/tools.js";
import { ADMIN, member, virtualLab } from "../support/virtual-lab.js";

/** A virtual lab that has run for a while and then stands still, behind a real port on loopback. */
async function servedLab(flags = {}, rations?) {
  const lab = await virtualLab({ port: 0, gpus: 1, maxRunning: 2, ...flags });
  const id = lab.submit("trainer", { name: 'a"b\\c\n', command: ["trainer", "secret"] }, member('odd"name'));
  lab.submit("hog", { array: "1-2" });
  await lab.call("changePolicy", { body: { beta: 3 } });
  lab.pass(12);
  const nowMs = Date.now();
  vi.useRealTimers();
  vi.useFakeTimers({ now: nowMs, toFake: ["Date", "setTimeout", "performance"] });
  const server = await listenOnPort(lab.services, rations);
  onTestFinished(() => server.close());

  const ask = async (path: string, { body, ...options } = {}) => {
    const request = (server.url.startsWith("https") ? https : http).request(server.url + path, options);
    const [response] = await once(request.end(body && JSON.stringify(body)), "response");
    const text = Buffer.concat(await response.toArray()).toString();
    return { status: response.statusCode, headers: response.headers, text, json: () => JSON.parse(text) };
  };
  /** The first message's type, or the status of the refusal. */
  const watch = (options = {}, protocols: string[] = []) =>
    new Promise((resolve) => {
      const socket = new WebSocket(`${server.url}/api/v1/stream`, protocols, options);
      socket.on("message", (data) => resolve(JSON.parse(String(data)).type));
      socket.on("unexpected-response", (_request, response) => resolve(response.resume().statusCode));
    });
  const { token } = lab.services.tokens.issue({ uid: process.getuid!(), gid: 0 }, 60);
  return { ...lab, id, url: server.url, ask, watch, token, signed: { authorization: `Bearer ${token}` } };
}

describe("the port", () => {
  it("lets a viewer read, but see no command or log and change nothing", async () => {
    const { ask, id, signed } = await servedLab();
    expect((await ask(`/api/v1/jobs/${id}`)).json().command).toBeNull();
    expect((await ask(`/api/v1/jobs/${id}`, { headers: signed })).json().command).toEqual(["trainer", "secret"]);
    const guarded = ROUTES.filter(({ method, raw }) => method !== "get" || raw);
    for (const { method, path } of guarded) {
      expect((await ask(`/api/v1${path.replace(":id", id)}`, { method })).status, path).toBe(401);
    }
    const paused = await ask(`/api/v1/jobs/${id}/pause`, { method: "post", headers: signed });
    expect(paused.json()).toMatchObject([{ state: "paused" }]);
  });

  it("refuses another site's Host or Origin, on HTTP and on the stream", async () => {
    const { ask, watch, url } = await servedLab();
    const foreign = [
      { host: "elsewhere.example" },
      { host: "localhost.elsewhere.example" },
      { origin: "http://elsewhere.example" },
      { origin: "http://127.0.0.1:1" },
      { origin: "null" },
    ];
    for (const headers of foreign) {
      expect([(await ask("/api/v1/jobs", { headers })).status, await watch({ headers })]).toEqual([403, 403]);
    }
    // The second is how a request looks through an SSH tunnel.
    for (const headers of [{ origin: url }, { host: "localhost:9000", origin: "http://localhost:9000" }]) {
      expect([(await ask("/api/v1/jobs", { headers })).status, await watch({ headers })]).toEqual([200, "snapshot"]);
    }
  });

  it("serves the page under a policy that allows nothing from elsewhere", async () => {
    const { headers, text } = await (await servedLab()).ask("/");
    expect(text).toContain("<title>Fairwarp</title>");
    expect(headers["content-security-policy"]).toMatch(/^default-src 'none';.*frame-ancestors 'none'$/);
    expect(headers["content-security-policy"]).not.toMatch(/unsafe|\*/);
  });

  it("shows nothing but the page and its health without a token, where viewing is protected", async () => {
    const { ask, watch, signed, token, services } = await servedLab({ viewers: "token" });
    const statuses = (headers = {}) =>
      Promise.all(
        ["/", "/healthz", "/api/v1/overview", "/metrics"].map(async (path) => (await ask(path, { headers })).status),
      );
    expect([await statuses(), await watch()]).toEqual([[200, 200, 401, 401], 401]);
    expect([await statuses(signed), await watch({ headers: signed })]).toEqual([[200, 200, 200, 200], "snapshot"]);
    expect(await watch({}, ["fairwarp.v1", `bearer.${token}`])).toBe("snapshot");
    services.tokens.revokeAll({ uid: process.getuid!() });
    expect([await statuses(signed), await watch({ headers: signed })]).toEqual([[200, 200, 401, 401], 401]);
  });

  it.each(["revoked", "expired"])("ends open logs, waits and streams when their token is %s", async (how) => {
    const { ask, url, id, signed, services } = await servedLab();
    const [log] = await once(http.get(`${url}/api/v1/jobs/${id}/log?follow=true`, { headers: signed }), "response");
    const wait = http.get(`${url}/api/v1/jobs/${id}/wait`, { headers: signed });
    const [stream, viewer] = [signed, {}].map((headers) => new WebSocket(`${url}/api/v1/stream`, { headers }));
    await Promise.all([once(stream, "message"), once(viewer, "message")]);
    const ends = Promise.all([once(stream, "close"), once(log.resume(), "error"), once(wait, "error")]);
    if (how === "revoked") {
      expect((await ask("/api/v1/tokens", { method: "delete", headers: signed })).json()).toEqual({ revoked: 1 });
    } else {
      vi.setSystemTime(Date.now() + 61_000);
      services.recorder.emit("sample", Date.now());
    }
    expect((await ends)[0][0]).toBe(1008);
    expect(viewer.readyState).toBe(WebSocket.OPEN);
  });

  it("lists the jobs of several states at once", async () => {
    const { ask, call, id } = await servedLab();
    await call("pauseJob", { id });
    const states = async (query: string) => (await ask(`/api/v1/jobs?${query}`)).json().map(({ state }) => state);
    expect(await states("state=paused,queued")).toEqual(["paused", "queued"]);
    expect(await states("state=failed,running,paused&search=hog")).toEqual(["running"]);
    expect((await ask("/api/v1/jobs?state=running,odd")).status).toBe(400);
  });

  it("opens beyond loopback only when told who may view", () => {
    const open = (settings) => () => new PortGate({ listen: "127.0.0.1", node: "here", ...settings }, null);
    for (const beyond of [
      { listen: "0.0.0.0" },
      { listen: "::" },
      { listen: "127.example" },
      { publicUrl: "https://lab.example/" },
    ]) {
      expect(open(beyond)).toThrow("--viewers");
      expect(open({ ...beyond, viewers: "anyone" })).not.toThrow();
    }
    for (const listen of ["localhost", "::1", "127.0.0.2"]) expect(open({ listen })).not.toThrow();
  });

  it("speaks TLS, and says what is wrong with a certificate", async (context) => {
    needPrograms(context, "openssl");
    const folder = scratchFolder(onTestFinished);
    const [tlsCert, tlsKey] = [join(folder, "cert.pem"), join(folder, "key.pem")];
    const request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext";
    execFileSync(
      "openssl",
      [...request.split(" "), "subjectAltName=IP:127.0.0.1", "-out", tlsCert, "-keyout", tlsKey],
      {
        stdio: "ignore",
      },
    );
    const { ask, watch, services } = await servedLab({ tlsCert, tlsKey });
    const ca = readFileSync(tlsCert);
    expect([(await ask("/healthz", { ca })).status, await watch({ ca })]).toEqual([200, "snapshot"]);
    const serveWith = (changes) => listenOnPort({ ...services, config: { ...services.config, ...changes } });
    await expect(serveWith({ tlsKey: undefined })).rejects.toThrow("Give both");
    await expect(serveWith({ tlsKey: tlsCert })).rejects.toThrow("as a PEM certificate and its key");
  });
});

describe("the history", () => {
  it("gives a range with its events, or one job, and refuses a range that is none", async () => {
    const { ask, id, inSeconds } = await servedLab();
    const history = (query: string) => ask(`/api/v1/history?${query}`);
    const all = (await history(`since=${inSeconds(-60)}&jobs=1`)).json();
    expect(all).toMatchObject({ stepSeconds: 1, samples: { length: 12 }, events: [{ kind: "policy" }] });
    expect(all.samples.at(-1)).toMatchObject({ jobs: { length: 1 }, users: { length: 2 } });
    const own = (await history(`since=${inSeconds(-3)}&job=${id}`)).json();
    expect(own.samples.map(({ jobs }) => jobs.map((job) => job.id))).toEqual([[id], [id], [id]]);
    for (const query of ["", "since=yesterday", `since=${inSeconds(0)}&until=${inSeconds(-1)}`]) {
      expect((await history(query)).status).toBe(400);
    }
    expect((await history("since=0001-01-01T00:00:00Z&until=9999-01-01T00:00:00Z")).json().samples).toHaveLength(13);
  });

  it("counts the events that it leaves out", async () => {
    const { call, services, inSeconds } = await virtualLab();
    for (let count = 0; count < 230; count++) services.events.record("drain", `Number ${count}.`);
    const { events, omittedEvents } = await call("getHistory", { query: { since: inSeconds(-60) } });
    expect([events.length, events[0].text, omittedEvents]).toEqual([200, "Number 30.", 30]);
  });
});

describe("the metrics", () => {
  it("pass promtool, and name jobs only when asked to", async (context) => {
    needPrograms(context, "promtool");
    const { ask, id } = await servedLab();
    const [plain, detailed] = [(await ask("/metrics")).text, (await ask("/metrics?jobs=true")).text];
    const checked = spawnSync("promtool", ["check", "metrics"], { input: detailed, encoding: "utf8" });
    expect(checked).toMatchObject({ status: 0, stderr: "" });
    expect(plain).toContain('fairwarp_jobs{state="queued"} 1');
    expect(Number(/^fairwarp_user_gpu_seconds_total\{user="odd\\"name"\} (.*)/m.exec(plain)![1])).toBeCloseTo(12, -0.5);
    expect(plain).not.toContain(id);
    expect(detailed).toContain(`fairwarp_job_measured_ratio{job_id="${id}"`);
  });
});

describe("the OpenAPI document", () => {
  it("has every route, with the limits that requests are checked against, and no dangling reference", async () => {
    const answer = await (await servedLab()).ask("/api/v1/openapi.json");
    const { paths, components } = answer.json();
    for (const { name, path, method } of ROUTES) {
      expect(paths[path.replace(":id", "{id}")][method].operationId).toBe(name);
    }
    const changes = paths["/jobs/{id}"].patch.requestBody.content["application/json"].schema;
    expect(changes).toMatchObject({ additionalProperties: false, properties: { weight: { minimum: 0.001 } } });
    expect(paths["/history"].get.parameters[0]).toMatchObject({ name: "since", required: true });
    for (const [, pointer] of answer.text.matchAll(/"\$ref":"([^"]*)"/g)) {
      expect(Object.keys(components.schemas)).toContain(pointer.replace("#/components/schemas/", ""));
    }
  });

  it("describes what the routes really answer", async () => {
    const { call, id, inSeconds, services } = await servedLab();
    expect(ROUTES.map(({ name }) => name).filter((name) => !describedAnswers.includes(name))).toEqual([]);
    const check = async (name: string, given = {}) => {
      const answer = JSON.parse(JSON.stringify(await call(name, { id, ...given })));
      expect(answerSchema(name).parse(answer), name).toEqual(answer);
      return answer;
    };
    const reserved = await check("reserve", { body: { startAt: inSeconds(600), endAt: inSeconds(900), cores: 1 } });
    await check("getHistory", { query: { since: inSeconds(-60) } });
    for (const { name, method, access } of ROUTES) {
      if (method === "get" && access === "viewer" && name !== "getHistory") await check(name);
    }
    for (const name of ["submitJobs", "dryRun"])
      await check(name, { body: { jobs: [{ command: ["idle"], cwd: "/" }] } });
    await check("cancelReservation", { id: reserved.id });
    await check("drainNode", { id: services.machine.name, body: { draining: true } });
    await check("changeUser", { id: ADMIN.user, body: { weight: 2 } });
    for (const name of [
      "changePolicy",
      "changeJob",
      "pauseJob",
      "resumeJob",
      "cancelJob",
      "issueToken",
      "revokeTokens",
    ]) {
      await check(name);
    }
  });
});

it("rations the port by address, and a token's holder apart from it", async () => {
  const { ask, watch, signed } = await servedLab({}, { connections: 100, burstRequests: 3, requestsPerSecond: 1 });
  const statuses = async (path: string, options = {}) =>
    (await Promise.all([1, 2, 3, 4].map(() => ask(path, options)))).map(({ status }) => status).sort();
  expect(await statuses("/api/v1/jobs")).toEqual([200, 200, 200, 429]);
  expect([(await ask("/metrics")).status, await watch(), (await ask("/healthz")).status]).toEqual([429, 429, 200]);
  expect(await statuses("/api/v1/jobs", { headers: signed })).toEqual([200, 200, 200, 429]);
  expect((await ask("/api/v1/jobs", { localAddress: "127.0.0.2" })).status).toBe(200);
});
