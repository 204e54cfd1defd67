import { expect, test } from "vitest";
import { chooseRecipients } from "../../../src/host/process/recipients.js";

const USR1 = 10;
const MASKS = { catches: 1n << 9n, "exit-trap": (1n << 9n) | (1n << 25n) };

/** Each line is "pid parent name", and then any of "catches", "exit-trap" and "fork". Process 1 is the leader. */
function recipients(scope, ...lines: string[]) {
  const processes = lines.map((line) => {
    const [pid, parentPid, name, ...traits] = line.split(" ");
    const caughtMask = MASKS[traits[0]] ?? 0n;
    return { pid: Number(pid), parentPid: Number(parentPid), name, isFork: traits.includes("fork"), caughtMask };
  });
  const { pids, fallback } = chooseRecipients(processes, 1, USR1, scope);
  return fallback ?? pids.sort();
}

const TRAINER = ["1 0 bash catches", "2 1 python catches", "3 2 python catches fork", "4 2 python", "5 1 tee"];

test("with no step, only what catches the signal for itself gets it", () => {
  expect(recipients("steps", ...TRAINER)).toEqual([2]);
  expect(recipients("program", ...TRAINER)).toEqual([1, 2]);
  expect(recipients("steps", "1 0 python catches")).toEqual([1]);
  expect(recipients("steps", "1 0 bash", "2 1 bash exit-trap", "3 2 sleep")).toEqual([]);
  expect(recipients("program", "1 0 sleep")).toBe("leader");
});

test("with steps, their tasks get it, and nothing else does", () => {
  const job = [...TRAINER, "6 1 srun catches", "7 6 sleep", "8 1 srun catches", "9 8 sh", "10 9 python catches"];
  expect(recipients("steps", ...job)).toEqual([7, 9]);
  expect(recipients({ launcherPid: 8 }, ...job)).toEqual([9]);
});

test("before a requeue, the workers and the tee are spared, unless nothing would checkpoint", () => {
  expect(recipients("checkpoint", ...TRAINER)).toEqual([1, 2]);
  expect(recipients("checkpoint", "1 0 bash", "2 1 srun catches", "3 2 python catches", "4 2 sleep")).toEqual([
    1, 2, 3, 4,
  ]);
  expect(recipients("checkpoint", "1 0 bash catches", "2 1 sleep")).toBe("tree");
});
