import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Job, jobPath } from "../../../src/model/job.js";
import { printable } from "../../../src/model/text.js";
import { useAction } from "../data/answers.js";
import { caller, link } from "../data/live.js";
import { Problem } from "./basics.js";
import { askToSignIn } from "./sign-in.js";

/** A press puts another button under the finger, so the second half of a double tap must do nothing. */
const DOUBLE_TAP_MS = 700;

export function JobActions({ job, onDone }: { job: Job; onDone(): void }): VNode {
  const { user, admin } = caller.value;
  const { run, error } = useAction(`${job.state} ${job.cause} ${job.weight}`);
  const [isConfirming, setConfirming] = useState(false);
  const [isSettling, setSettling] = useState(false);
  if (user !== null && !admin && user !== job.user) {
    return <p class="muted">Only {printable(job.user)} or an administrator can act on this job.</p>;
  }

  const signedIn = (act: () => void): void => (user === null ? askToSignIn() : act());
  const send = (method: string, action?: string, body?: unknown): void => {
    setConfirming(false);
    void run(method, jobPath(job.id, action), body).then(onDone);
  };
  const button = (label: string, act: () => void, look?: string): VNode => {
    const press = (): void => {
      if (isSettling) return;
      setSettling(true);
      setTimeout(() => setSettling(false), DOUBLE_TAP_MS);
      signedIn(act);
    };
    return (
      <button type="button" class={look} aria-disabled={isSettling} onClick={press}>
        {label}
      </button>
    );
  };
  const setWeight = (event: Event): void => {
    event.preventDefault();
    const weight = Number(new FormData(event.currentTarget as HTMLFormElement).get("weight"));
    signedIn(() => send("PATCH", undefined, { weight }));
  };
  const [pause, resume] = job.state === "queued" ? ["Hold", "Release"] : ["Pause", "Resume"];
  // A job that the planner has suspended goes on by itself, unless its user pauses it too.
  const isStoppedByUser = job.cause === "held" || (job.state === "paused" && job.cause !== "preempted");
  const mayResume = job.state === "paused" || isStoppedByUser;

  return (
    <div class="actions">
      <fieldset class="row" disabled={link.value !== "live"}>
        <form class="row" onSubmit={setWeight}>
          <label>
            Weight
            <input
              key={job.weight}
              name="weight"
              type="number"
              min="0.001"
              step="any"
              defaultValue={job.weight}
              required
            />
          </label>
          <button type="submit">Set</button>
        </form>
        {job.kind !== "login" && (
          <>
            {!isStoppedByUser && button(pause, () => send("POST", "pause"))}
            {mayResume && button(resume, () => send("POST", "resume"))}
            {isConfirming && button("Really cancel it", () => send("POST", "cancel"), "danger")}
            {button(isConfirming ? "Keep it" : "Cancel job", () => setConfirming(!isConfirming))}
          </>
        )}
      </fieldset>
      <Problem message={error} />
    </div>
  );
}
