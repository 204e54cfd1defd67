import { availableParallelism, userInfo } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { SlurmLab } from "../slurm/support.js";
import { answerTo, readTranscript } from "../slurm/transcript.js";
import { need } from "../support/tools.js";

/** The recording was made as root. Another name has another length, so then the columns' widths cannot be compared. */
function asIfRoot(answer: string) {
  const { username } = userInfo();
  if (username === "root") return answer;
  const name = new RegExp(`\\b${username.length < 8 ? `${username}\\b` : `${username.slice(0, 8)}[\\w.+-]*`}`, "g");
  return answer
    .replace(name, "root")
    .replace(/ +/g, " ")
    .replace(/^ +UserId=.*\n|(?<=CANCELLED by )\d+/gm, "");
}

test("each line of the transcript is answered as a real Slurm answered it", { timeout: 280_000 }, async (context) => {
  need(context, availableParallelism() >= 2, "two cores");
  const lab = new SlurmLab();
  onTestFinished(() => lab.close());
  await lab.open(["--node", "node1", "--memory", "4G"]);
  const transcript = readTranscript();
  expect(transcript.length).toBeGreaterThan(100);
  for (const { line, answer } of transcript) {
    expect.soft(asIfRoot(await answerTo(line, lab.work, lab.env)), line).toBe(asIfRoot(answer));
  }
});
