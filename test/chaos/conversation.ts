// A foreground job that is typed at throughout the chaos, by the same client code as `run` and `attach` use.
import { setTimeout as sleep } from "node:timers/promises";
import { JobFollower } from "../../src/cli/attend/follow.js";
import { Client } from "../../src/cli/client.js";
import { Home } from "../../src/host/home.js";
import { dismissClient } from "../../src/host/stream/connect.js";
import { StreamClient } from "../../src/host/stream/stream-client.js";
import { messageOf } from "../../src/model/errors.js";
import type { Random } from "../../src/model/random.js";

/** The client says so and fails. That is right only if the job's supervisor was killed. */
export const KNOWINGLY_CUT_SHORT: string = "left its client without the end of its output";
const READY = "ready\n";
const TYPING_GAP_MS = 200;

export interface Conversation {
  onTerminal: boolean;
  /** Its bytes pass through the daemon, as those of a client on another machine do. */
  isRelayed: boolean;
  /** The job repeats each of these, and then prints the numbers up to `countsTo`. */
  lines: string[];
  countsTo: number;
}

export function planConversation(random: Random): Conversation {
  return {
    onTerminal: random.chance(0.6),
    isRelayed: random.chance(0.6),
    lines: Array.from({ length: 1 + random.below(30) }, (_, at) => `${at} ${"x".repeat(random.below(1000))}\n`),
    // The longest is more than a supervisor keeps unconfirmed, so the job is held back while the daemon is away.
    countsTo: random.pick([10, 20_000, 200_000]),
  };
}

export function scriptOf({ onTerminal, lines, countsTo }: Conversation): string {
  return `${onTerminal ? "stty -echo; " : ""}echo ready; sed -u ${lines.length}q; seq ${countsTo}`;
}

class HomeWithoutStreams extends Home {
  override streamSocket(): string {
    return "/dev/null/unreachable";
  }
}

/** Types the lines, and returns what was wrong with the output or the status that came back, if anything. */
export async function converse(
  homePath: string,
  jobId: string,
  { isRelayed, lines, countsTo }: Conversation,
  expectedExitCode: number,
  abandoned: AbortSignal,
): Promise<string | null> {
  let seen = "";
  const type = async (): Promise<void> => {
    for (const line of lines) {
      stream.input.write(line);
      await sleep(TYPING_GAP_MS);
    }
  };
  const screen = {
    write(bytes: Buffer, done: () => void): void {
      const wasReady = seen.length >= READY.length;
      seen += bytes.toString().replaceAll("\r", "");
      if (!wasReady && seen.length >= READY.length) void type();
      done();
    },
  };
  const stream = new StreamClient({ stdout: screen, stderr: screen });
  const client = new Client(isRelayed ? new HomeWithoutStreams(homePath) : new Home(homePath));
  const follower = new JobFollower(client, jobId, stream, { joinsLate: false, mayEndWithRun: true, say: () => {} });
  const leave = (): void => follower.leave();
  abandoned.addEventListener("abort", leave);
  try {
    const ending = await follower.follow();
    // A relayed client's goodbye can die with the daemon. Its supervisor would then wait for longer than the chaos lasts.
    if (isRelayed) await dismissClient(new Home(homePath).streamSocket(jobId, 1), stream.id);
    const expected = READY + lines.join("") + Array.from({ length: countsTo }, (_, at) => `${at + 1}\n`).join("");
    if (ending.kind !== "ended") return `never ended for its client, which had ${seen.length} bytes`;
    if (ending.missedRun && expected.startsWith(seen)) return KNOWINGLY_CUT_SHORT;
    if (seen !== expected) return `sent ${seen.length} bytes, which are not the ${expected.length} that it wrote`;
    return ending.exitCode === expectedExitCode ? null : `gave its client ${ending.exitCode}`;
  } catch (error) {
    return `failed its client: ${messageOf(error)}`;
  } finally {
    abandoned.removeEventListener("abort", leave);
  }
}
