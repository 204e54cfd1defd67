import { createPolicy, isPolicyName, POLICY_NAMES } from "../control/policies.js";
import type { CustomPolicyFactory, PolicyFactory, PolicyOptions } from "../control/policy.js";
import { suggestName } from "../input/spelling.js";
import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { isPolicyModule, loadPolicyModule } from "./policy-module.js";

/** An experiment can wait for a slow policy, where a daemon cannot. */
const LONGEST_DECISION_MS = 60_000;

/** The policies to compare, by name, by a module's path or by what a module would export. */
export async function choosePolicies(
  choices: ReadonlyArray<string | CustomPolicyFactory>,
  options: PolicyOptions,
): Promise<PolicyFactory[]> {
  if (choices.length === 0) throw new InputError(`--policies is empty. Use some of: ${POLICY_NAMES.join(", ")}.`);
  const factories = new Map<string, PolicyFactory>();
  for (const choice of choices) {
    const create = await factoryOf(choice);
    const { name } = create(options);
    if (factories.has(name)) throw new InputError(`--policies has ${quoted(name)} twice. Give each policy once.`);
    factories.set(name, create);
  }
  return [...factories.values()];
}

async function factoryOf(choice: string | CustomPolicyFactory): Promise<PolicyFactory> {
  // A daemon carries on with FEA after a fault, but figures got that way would be credited to the wrong policy.
  if (typeof choice === "function" || isPolicyModule(choice)) {
    const refuse = (message: string): never => {
      throw new InputError(message);
    };
    return loadPolicyModule(choice, refuse, LONGEST_DECISION_MS);
  }
  const name = choice.toLowerCase();
  if (isPolicyName(name)) return (options) => createPolicy(name, options);
  throw new InputError(`There is no policy called ${quoted(choice)}. ${suggestName(name, POLICY_NAMES)}`);
}
