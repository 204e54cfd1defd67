import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { DaemonStatus, PolicySettings } from "../../../src/model/lab.js";
import { useAction } from "../data/answers.js";
import { live } from "../data/live.js";
import { useStore } from "../data/store.js";
import { Panel, Problem } from "./basics.js";
import { askToSignIn } from "./sign-in.js";

const ABOUT: Record<string, string> = {
  fea: "The allocation with the best score, over the CPU and every GPU at once.",
  drf: "Equal shares of each one's most used resource, whatever that leaves idle.",
  "vgasa-sa": "Paces each job to its target rate.",
  "vgasa-fsa": "Paces jobs to their targets, and hands what is left out evenly.",
  "vgasa-esa": "Paces games to one common frame rate, as high as the GPU allows.",
  "fea-subgradient": "FEA by one plain subgradient step at a time, for comparison.",
  none: "No control: the kernel and the driver decide.",
};
const BETAS = [0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 16, 32];
const EFFICIENCIES = [0, 0.1, 0.25, 0.5, 1, 2, 4];

export function PolicyForm({ status }: { status: DaemonStatus }): VNode {
  const { caller } = useStore(live);
  const { run, error } = useAction();
  // What was asked for shows at once, until the daemon's word replaces it.
  const [asked, setAsked] = useState<Partial<PolicySettings>>({});
  useEffect(() => setAsked({}), [JSON.stringify(status.policy), error]);
  const policy = { ...status.policy, ...asked };
  const change = (changes: Partial<PolicySettings>): void => {
    setAsked(changes);
    void run("PATCH", "/policy", changes);
  };
  const slider = (key: "beta" | "efficiency", title: string, usual: number[], low: string, high: string): VNode => {
    const stops = [...new Set([...usual, status.policy[key]])].sort((a, b) => a - b);
    const changesOf = (event: Event): Partial<PolicySettings> => ({
      [key]: stops[(event.currentTarget as HTMLInputElement).valueAsNumber],
    });
    return (
      <label class="slider">
        <span>
          {title} <b>{policy[key]}</b>
        </span>
        <input
          type="range"
          max={stops.length - 1}
          value={stops.indexOf(policy[key])}
          aria-valuetext={String(policy[key])}
          onInput={(event) => setAsked(changesOf(event))}
          onChange={(event) => change(changesOf(event))}
        />
        <span class="ends muted">
          <span>{low}</span>
          <span>{high}</span>
        </span>
      </label>
    );
  };
  const signIn = caller.user === null && (
    <button type="button" onClick={askToSignIn}>
      Sign in to change
    </button>
  );

  return (
    <Panel
      title="Policy"
      detail={caller.admin ? "a change holds until the daemon restarts" : "only an administrator can change it"}
      aside={signIn}
    >
      <fieldset class="policy" disabled={!caller.admin} aria-label="Policy">
        <div>
          <div class="choices">
            {status.policies.map((name) => (
              <button key={name} type="button" aria-pressed={name === policy.name} onClick={() => change({ name })}>
                {name}
              </button>
            ))}
          </div>
          <p class="muted">{ABOUT[policy.name] ?? "A policy from the daemon's configuration."}</p>
        </div>
        {slider("beta", "Beta", BETAS, "more throughput", "more equal")}
        {slider("efficiency", "Efficiency", EFFICIENCIES, "fairness alone", "total use counts")}
      </fieldset>
      <Problem message={error} />
    </Panel>
  );
}
