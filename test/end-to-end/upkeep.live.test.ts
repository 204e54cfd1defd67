import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { packagePath } from "../../src/host/install.js";
import { Lab, until } from "../support/lab.js";
import { need, needPrograms } from "../support/tools.js";

const HOSTILE_NAME = '$(touch planted)`touch planted`";\nBcc: x@example.org <!channel>';

function openLab({ onTestFinished }) {
  const lab = new Lab();
  onTestFinished(() => lab.close());
  return lab;
}

function configure(lab: Lab, text: string) {
  mkdirSync(lab.home, { recursive: true });
  writeFileSync(join(lab.home, "config.yaml"), text);
}

describe.concurrent("upkeep", () => {
  test("a prolog that fails or hangs keeps a job waiting and nothing else, and the epilog follows each run", async (context) => {
    const lab = openLab(context);
    const prolog = `cd ${lab.work}; test ! -e hang || sleep 60; test -e ready || { echo no mount >&2; exit 3; }`;
    const epilog = `printf '%s %s\\n' "$FAIRWARP_JOB_EXIT_CODE" "$FAIRWARP_JOB_STATE" >>${lab.work}/after`;
    lab.write("hang", "");
    await lab.serve(["--prolog", prolog, "--epilog", epilog, "--hook-timeout", "1s"]);
    const id = await lab.submit("exit 4", { retries: 1, timeLimitSeconds: 0.9 });
    await until(async () => (await lab.job(id)).reason?.includes("prolog did not finish in 1s"));
    execFileSync("rm", [join(lab.work, "hang")]);
    await until(async () => (await lab.job(id)).reason?.includes("prolog exited with 3: no mount"));
    lab.write("ready", "");
    expect(await lab.ended(id)).toMatchObject({ state: "failed", exitCode: 4, restarts: 1 });
    await until(() => lab.read("after").split("\n").length === 3);
    expect(lab.read("after").trim().split("\n").sort()).toEqual(["4 failed", "4 queued"]);
  });

  test("the example hooks send mail and post to a webhook, with a job's name as mere text", async (context) => {
    needPrograms(context, "python3");
    const lab = openLab(context);
    const posts = [];
    const server = createServer(async (request, response) => response.end(String(posts.push(await json(request)))));
    await once(server.listen(0, "127.0.0.1"), "listening");
    context.onTestFinished(() => void server.close());
    chmodSync(join(lab.work, lab.write("sendmail", `#!/bin/sh\n{ echo "$*"; cat; } >>${lab.work}/mail\n`)), 0o755);
    const [mail, chat] = ["mail.sh", "chat.py"].map((name) => packagePath(`examples/hooks/${name}`));
    const command = `cd ${lab.work}; ${chat} http://127.0.0.1:${server.address().port}/; PATH=.:$PATH ${mail}`;
    await lab.serve(["--notify-command", command], { env: { no_proxy: "127.0.0.1" } });
    await lab.ended(await lab.submit("true", { notify: ["fail"] }));
    const id = await lab.submit("exit 3", { name: HOSTILE_NAME, notify: ["fail"], notifyAddress: "-oQ/tmp x" });
    await until(() => lab.read("mail").includes("status 3"));
    const { user } = await lab.job(id);
    expect(lab.read("mail")).toMatch(new RegExp(`^-i -- ${user}\nTo: ${user}\nSubject: Fairwarp job ${id}: fail\n`));
    expect(lab.read("mail")).not.toMatch(/^Bcc/m);
    expect(posts).toEqual([{ text: expect.stringMatching(/^`[^`<>]*&lt;!channel&gt;[^`<>]*`$/) }]);
    expect(() => statSync(join(lab.work, "planted"))).toThrow("ENOENT");
  });

  test("a reload or SIGHUP applies a good configuration, refuses a bad one, and is recorded", async (context) => {
    const lab = await openLab(context).serve();
    configure(lab, "defaultTime: 2h\nlisten: localhost\n");
    expect(await lab.api.call("POST", "/reload")).toEqual({ changed: ["defaultTime"], needRestart: ["listen"] });
    configure(lab, "defaultTime: soon\n");
    await expect(lab.api.call("POST", "/reload")).rejects.toThrow(/config.yaml.*defaultTime/s);
    lab.daemon!.kill("SIGHUP");
    await until(() => lab.daemonLog.includes("was not reloaded"));
    const id = await lab.submit("true", { hold: true });
    expect((await lab.job(id)).timeLimitSeconds).toBe(7200);

    configure(lab, readFileSync(packagePath("packaging/config.yaml"), "utf8"));
    lab.daemon!.kill("SIGHUP");
    await until(() => lab.daemonLog.includes("idleAfter"));
    await lab.api.call("PATCH", "/jobs/last", { weight: 2 });
    expect(JSON.parse(await lab.ok(["audit", "--json"]))).toMatchObject([
      { action: "reload" },
      { action: "reload", user: "SIGHUP" },
      { action: "changeJob", target: id, details: { weight: 2 } },
    ]);
  });

  test("a backup taken under load restores its history, logs and queue, and runs nothing again", async (context) => {
    const [old, fresh] = [await openLab(context).serve(["--max-running", "3"]), openLab(context)];
    const ended = await old.submit("echo kept");
    await old.ended(ended);
    const running = await old.submit("echo running >>ledger; sleep 60");
    const held = await old.submit("echo $KEY", { hold: true, environment: { KEY: "secret" } });
    const array = await old.submit("echo $FAIRWARP_ARRAY_INDEX >>ledger; sleep 0.1", { array: "1-2000" });
    await until(() => old.read("ledger").split("\n").length > 5);
    const file = join(old.root, "backup");
    await old.ok(["backup", file]);
    await old.stop();
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect((await old.cli(["backup", old.work])).stderr).toContain("is a folder");
    expect((await old.cli(["restore", file])).stderr).toContain("has a database already");
    expect((await fresh.cli(["restore", join(old.work, "ledger")])).stderr).toContain("no backup");

    old.write("ledger", "");
    await fresh.ok(["restore", file, "--drain"]);
    await fresh.serve();
    expect(await fresh.job(running)).toMatchObject({ state: "lost", cause: "restored" });
    expect(await fresh.ok(["logs", ended])).toBe("kept");
    const tasks = await fresh.api.get("/jobs", { id: array });
    const begun = tasks.filter(({ state }) => state !== "queued").map(({ arrayIndex }) => String(arrayIndex));
    expect([tasks.length, begun.length > 3]).toEqual([2000, true]);
    await fresh.api.call("POST", `/jobs/${held}/resume`);
    await fresh.ok(["drain", "--undo"]);
    await fresh.ended(held);
    expect(await fresh.ok(["logs", held])).toBe("secret");
    await until(() => old.read("ledger").split("\n").length > 5);
    expect(
      old
        .read("ledger")
        .split("\n")
        .filter((line) => line === "running" || begun.includes(line)),
    ).toEqual([]);
  });

  test("logs cannot fill a small home, with the daemon or without it", async (context) => {
    need(context, process.getuid!() === 0, "root, to mount a small disk");
    const lab = new Lab();
    mkdirSync(lab.home);
    execFileSync("mount", ["-t", "tmpfs", "-o", "size=40m,mode=700", "tmpfs", lab.home]);
    context.onTestFinished(async () => {
      await lab.stop();
      execFileSync("umount", ["--lazy", lab.home]);
      await lab.close();
    });
    await lab.serve();
    const line = "until [ -e go ]; do sleep 0.1; done; head -c 20M /dev/zero; echo >>done";
    const array = await lab.submit(line, { array: "1-4" });
    await lab.reaches(`${array}_4`, "running");
    await lab.killDaemon();
    lab.write("go", "");
    await until(() => lab.read("done").length === 4);
    await lab.restart();
    await until(() => lab.daemonLog.includes("freed some of a log"));
    const id = await lab.submit("echo still here");
    await lab.ended(id);
    expect(await lab.ok(["logs", id])).toBe("still here");
  });
});
