import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Job, jobPath } from "../../../src/model/job.js";
import { printable } from "../../../src/model/text.js";
import { useAction } from "../data/answers.js";
import { live } from "../data/live.js";
import { useStore } from "../data/store.js";
import { Problem } from "./basics.js";
import { askToSignIn } from "./sign-in.js";

export function JobActions({ job, onDone }: { job: Job; onDone(): void }): VNode {
  const { caller } = useStore(live);
  const { run, error } = useAction(onDone);
  const [isConfirming, setConfirming] = useState(false);
  if (caller.user !== null && !caller.admin && caller.user !== job.user) {
    return <p class="muted">Only {printable(job.user)} or an administrator can act on this job.</p>;
  }

  const isLogin = job.kind === "login";
  const signedIn = (act: () => void): (() => void) => (caller.user === null ? askToSignIn : act);
  const button = (label: string, act: () => void, look?: string): VNode => (
    <button type="button" class={look} onClick={signedIn(act)}>
      {label}
    </button>
  );
  const post = (action: string) => (): void => {
    setConfirming(false);
    void run("POST", jobPath(job.id, action));
  };
  const setWeight = (event: Event): void => {
    event.preventDefault();
    const weight = Number(new FormData(event.currentTarget as HTMLFormElement).get("weight"));
    signedIn(() => void run("PATCH", jobPath(job.id), { weight }))();
  };
  return (
    <div class="actions">
      <div class="row">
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
        {!isLogin && job.state !== "paused" && button(job.state === "queued" ? "Hold" : "Pause", post("pause"))}
        {job.state !== "running" && button(job.state === "queued" ? "Release" : "Resume", post("resume"))}
        {!isLogin &&
          (isConfirming
            ? button("Really cancel it", post("cancel"), "danger")
            : button("Cancel job", () => setConfirming(true)))}
        {isConfirming && button("Keep it", () => setConfirming(false))}
      </div>
      <Problem message={error} />
    </div>
  );
}
