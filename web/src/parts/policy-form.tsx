import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import type { DaemonStatus, PolicySettings } from "../../../src/model/lab.js";
import { useAction } from "../data/answers.js";
import { caller, link, overview } from "../data/live.js";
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

/** The stream would bring the new policy only a second later, and the controls would jump back until then. */
function showPolicy(policy: PolicySettings): void {
  if (overview.value) overview.value = { ...overview.value, status: { ...overview.value.status, policy } };
}

export function PolicyForm({ status }: { status: DaemonStatus }): VNode {
  const { user, admin } = caller.value;
  const { run, error } = useAction(JSON.stringify(status.policy));
  // Each setting shows what the user has asked for until the daemon has answered that very request.
  const [asked, setAsked] = useState<Partial<PolicySettings>>({});
  const lastRequest = useRef(Promise.resolve());
  const policy = { ...status.policy, ...asked };
  const ask = (changes: Partial<PolicySettings>): void => setAsked((old) => ({ ...old, ...changes }));
  const change = (changes: Partial<PolicySettings>): void => {
    ask(changes);
    const isOpen = ([key, value]: [string, unknown]): boolean => changes[key as keyof PolicySettings] !== value;
    // Requests go one at a time, as two in flight could arrive in either order.
    lastRequest.current = lastRequest.current.then(async () => {
      const answer = await run<PolicySettings>("PATCH", "/policy", changes);
      if (answer) showPolicy(answer);
      setAsked((old) => Object.fromEntries(Object.entries(old).filter(isOpen)));
    });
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
          onInput={(event) => ask(changesOf(event))}
          onChange={(event) => change(changesOf(event))}
        />
        <span class="ends muted">
          <span>{low}</span>
          <span>{high}</span>
        </span>
      </label>
    );
  };
  const signIn = user === null && (
    <button type="button" onClick={askToSignIn}>
      Sign in to change
    </button>
  );

  return (
    <Panel
      title="Policy"
      detail={admin ? "a change holds until the daemon restarts" : "only an administrator can change it"}
      aside={signIn}
    >
      <fieldset class="policy" disabled={!admin || link.value !== "live"} aria-label="Policy">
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
