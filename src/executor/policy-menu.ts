import { isPolicyModule, loadPolicyModule } from "../compare/policy-module.js";
import { createPolicy, isPolicyName, POLICY_NAMES } from "../control/policies.js";
import type { Policy, PolicyFactory, PolicyOptions } from "../control/policy.js";
import { suggestName } from "../input/spelling.js";
import { InputError } from "../model/errors.js";
import type { PolicySettings } from "../model/lab.js";
import { quoted } from "../model/text.js";

const FAULT_NOTICE_GAP_MS = 60_000;

/** The policies that a daemon can switch between. Code comes only from its configuration, never through the API. */
export interface PolicyMenu {
  names: string[];
  initial: PolicySettings;
  create(settings: PolicySettings): Policy;
}

export interface PolicyChoice extends PolicyOptions {
  /** A built-in name, or a module's path. */
  policy: string;
}

export function builtInPolicies(initial: PolicySettings): PolicyMenu {
  return menuOf(initial, null);
}

/** A module that keeps failing is reported to `onFault` once a minute. */
export async function loadPolicyMenu(
  { policy, beta, efficiency }: PolicyChoice,
  onFault: (message: string) => void,
): Promise<PolicyMenu> {
  if (!isPolicyModule(policy)) return builtInPolicies({ name: policy, beta, efficiency });
  let noticedAtMs = Number.NEGATIVE_INFINITY;
  const create = await loadPolicyModule(policy, (message) => {
    if (performance.now() - noticedAtMs < FAULT_NOTICE_GAP_MS) return;
    noticedAtMs = performance.now();
    onFault(message);
  });
  return menuOf({ name: create({ beta, efficiency }).name, beta, efficiency }, create);
}

export function checkPolicyName(name: string, names: readonly string[]): void {
  if (!names.includes(name)) throw new InputError(`There is no policy ${quoted(name)}. ${suggestName(name, names)}`);
}

function menuOf(initial: PolicySettings, createCustom: PolicyFactory | null): PolicyMenu {
  const names = [...POLICY_NAMES, ...(createCustom ? [initial.name] : [])];
  checkPolicyName(initial.name, names);
  const create = ({ name, ...options }: PolicySettings): Policy => {
    checkPolicyName(name, names);
    return isPolicyName(name) ? createPolicy(name, options) : createCustom!(options);
  };
  return { names, initial, create };
}
