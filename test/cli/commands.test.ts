// The commands' own logic, with the daemon's answers given.
import { execFileSync } from "node:child_process";
import { Readable } from "node:stream";
import { Command } from "commander";
import { expect, test, vi } from "vitest";
import { Client } from "../../src/cli/client.js";
import { commandWords } from "../../src/cli/submission/request.js";
import { explainWaits } from "../../src/cli/waiting.js";

function capture(stream: NodeJS.WriteStream) {
  const write = vi.spyOn(stream, "write").mockImplementation(() => true);
  return () => write.mock.calls.map(([text]) => text).join("");
}

async function fairwarp(words: string[], answers: unknown[], names = [words[0]!]) {
  const call = vi.spyOn(Client.prototype, "call").mockImplementation(async () => answers.shift() ?? expect.fail());
  vi.spyOn(Client.prototype, "open").mockResolvedValue(Readable.from([]) as never);
  const [stdout, stderr] = [capture(process.stdout), capture(process.stderr)];
  const program = new Command().enablePositionalOptions().exitOverride();
  for (const name of names) (await import(`../../src/cli/commands/${name}.ts`)).define(program.command(name));
  await program.parseAsync(words, { from: "user" });
  return { stdout: stdout(), stderr: stderr(), sent: call.mock.calls[0]?.[2] };
}

const node = (state: string) => ({ name: "b", state, running: 0 });

test("drain --wait does not take a machine's silence for its being empty", async () => {
  const answers = [node("draining"), [node("down")], [node("draining")], [node("drained")]];
  const { stdout, stderr } = await fairwarp(["drain", "b", "--wait"], answers);
  expect(stdout).toContain("b is drained");
  expect(stderr).toContain("b does not answer");
});

test.for([
  [[node("up")], "undone"],
  [[], "left the pool"],
] as const)("drain --wait fails on %j", async ([nodes, message]) => {
  await expect(fairwarp(["drain", "b", "--wait"], [node("draining"), nodes])).rejects.toThrow(message);
});

test("usage names a machine that it leaves out, and keeps the warning out of its JSON", async () => {
  const { stdout, stderr } = await fairwarp(["usage", "--json"], [[], [node("down")]]);
  expect(JSON.parse(stdout)).toEqual([]);
  expect(stderr).toContain("b is down");
});

test.for([
  ["tomorrow 9:00", "11:00", 2],
  ["8:00", "noon", 4],
  ["23:00", "1am", 2],
  ["tomorrow 9:00", "tomorrow 12:00", 3],
  ["+1h", "+2h", 1],
] as const)("a reservation from %s to %s lasts %d hours", async ([start, end, hours]) => {
  vi.useFakeTimers({ now: new Date(2030, 0, 15, 8, 30), toFake: ["Date"] });
  const { sent } = await fairwarp(["reserve", "--end", end, "--start", start, "--cores", "1"], [{ id: "r1" }]);
  const { startAt, endAt } = sent as Record<string, string>;
  expect(Date.parse(endAt!) - Date.parse(startAt!)).toBe(hours * 3_600_000);
});

test.for(["reserve --json list", "reserve --json cancel r1", "users --json set first --weight 2"])(
  "%s prints JSON",
  async (line) => {
    expect(JSON.parse((await fairwarp(line.split(" "), [[]])).stdout)).toEqual([]);
  },
);

test.for([{ output: null }, { output: "/no/such/out" }])("logs says why a job with %j has none", async ({ output }) => {
  const job = { id: "k3xf-1", state: "failed", pid: null, output, reason: "It could not be started." };
  const { stdout, stderr } = await fairwarp(["logs", "1"], [job, job, job]);
  expect({ stdout, stderr }).toEqual({ stdout: "", stderr: expect.stringContaining(job.reason) });
});

test("run says why its job waits, once each time, also when it is preempted or retried later", async () => {
  vi.useFakeTimers();
  const stderr = capture(process.stderr);
  const states = ["queued", "queued", "running", "paused", "paused", "running", "queued", "failed"];
  const call = vi.fn();
  for (const [at, state] of states.entries()) call.mockResolvedValueOnce({ state, reason: `Reason ${at}.` });
  const stop = explainWaits({ get: call } as never, "k3xf-1");
  for (const _ of states) await vi.advanceTimersToNextTimerAsync();
  stop();
  expect(stderr().match(/is .*/g)).toEqual(["is queued: Reason 0.", "is paused: Reason 3.", "is queued: Reason 6."]);
  expect(vi.getTimerCount()).toBe(0);
});

test("a quoted shell line gets a warning, and a program's arguments do not", () => {
  const stderr = capture(process.stderr);
  commandWords(["sh", "-c", "a | b"]);
  expect(stderr()).toBe("");
  commandWords(["python train.py"]);
  expect(stderr()).toContain("sh -c");
});

test("bash completes policies, ways to preempt, and ended jobs where they are of use", async () => {
  const names = ["cancel", "completions", "logs", "policy", "run"];
  const { stdout: script } = await fairwarp(["completions", "bash"], [], names);
  const trial = `fairwarp() { echo ID NAME; [[ $2 == --all ]] && echo k-1 ended; echo k-2 running; }
    for line in "policy vgasa-f" "run --preempt r" "logs k" "cancel k" "cancel l" "completions b"; do
      COMP_WORDS=(fairwarp $line); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _fairwarp; echo "\${COMPREPLY[*]}"
    done`;
  const completed = execFileSync("bash", ["-c", script + trial], { encoding: "utf8" });
  expect(completed.trim().split("\n")).toEqual(["vgasa-fsa", "requeue", "k-1 k-2", "k-2", "last", "bash"]);
});
