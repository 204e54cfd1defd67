import type { Logger } from "pino";
import { isPolicyModule, loadPolicyModule } from "../compare/policy-module.js";
import { createPolicy, isPolicyName, POLICY_NAMES } from "../control/policies.js";
import type { Policy } from "../control/policy.js";
import { suggestName } from "../input/spelling.js";
import { InputError } from "../model/errors.js";
import type { PolicySettings } from "../model/lab.js";
import { quoted } from "../model/text.js";
import type { Config } from "./config.js";

const FAULT_LOG_GAP_MS = 60_000;

/** The policies that a daemon can switch between. Code comes only from its configuration, never through the API. */
export interface PolicyMenu {
  names: string[];
  initial: PolicySettings;
  create(settings: PolicySettings): Policy;
}

export async function loadPolicyMenu({ policy, beta, efficiency }: Config, log: Logger): Promise<PolicyMenu> {
  let loggedAtMs = Number.NEGATIVE_INFINITY;
  const onFault = (message: string): void => {
    if (performance.now() - loggedAtMs < FAULT_LOG_GAP_MS) return;
    loggedAtMs = performance.now();
    log.error(message);
  };
  const createCustom = isPolicyModule(policy) ? await loadPolicyModule(policy, onFault) : null;
  const customName = createCustom?.({ beta, efficiency }).name;
  const names = [...POLICY_NAMES, ...(customName ? [customName] : [])];

  const create = ({ name, ...options }: PolicySettings): Policy => {
    if (isPolicyName(name)) return createPolicy(name, options);
    if (createCustom && name === customName) return createCustom(options);
    throw new InputError(`There is no policy ${quoted(name)}. ${suggestName(name, names)}`);
  };
  const initial = { name: customName ?? policy, beta, efficiency };
  create(initial);
  return { names, initial, create };
}
