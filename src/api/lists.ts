// A list of 20,000 jobs takes most of a second to write out, so lists are sent in slices, and other requests come between.
import { pipeline } from "node:stream/promises";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Response } from "express";

const SLICE_MS = 3;

/** All long lists share one line, so that however many there are, a turn of the event loop holds only one slice. */
let lastTurn: Promise<void> = Promise.resolve();
let waitingCount = 0;

function awaitTurn(): Promise<void> {
  waitingCount++;
  lastTurn = lastTurn.then(async () => {
    // Several readers together get only half of a core, which leaves the rest to the jobs.
    await (waitingCount > 1 ? sleep(SLICE_MS) : nextTurn());
    waitingCount--;
  });
  return lastTurn;
}

export function isLazyList(answer: unknown): answer is Iterable<unknown> {
  return typeof answer === "object" && answer !== null && !Array.isArray(answer) && Symbol.iterator in answer;
}

/** Each slice is the JSON of as many items as can be written in `SLICE_MS`. The last one is returned. */
function* slicesOf(items: Iterable<unknown>): Generator<string, string> {
  let [text, separator, untilMs] = ["[", "", performance.now() + SLICE_MS];
  for (const item of items) {
    if (separator && performance.now() >= untilMs) {
      yield text;
      [text, untilMs] = ["", performance.now() + SLICE_MS];
    }
    text += separator + JSON.stringify(item);
    separator = ",";
  }
  return `${text}]`;
}

async function* inTurns(slices: Iterator<string, string>): AsyncIterable<string> {
  for (;;) {
    await awaitTurn();
    const { value, done } = slices.next();
    yield value;
    if (done) return;
  }
}

/** Answers with a JSON array. A slow reader is waited for, so the whole of it is never in memory. */
export async function sendList(items: Iterable<unknown>, response: Response): Promise<void> {
  const slices = slicesOf(items);
  const first = slices.next();
  response.type("json");
  if (first.done) return void response.send(first.value);
  response.write(first.value);
  await pipeline(inTurns(slices), response);
}
