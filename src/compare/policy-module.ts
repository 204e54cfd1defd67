import { createContext, Script } from "node:vm";
import { guarded } from "../control/guard.js";
import { createPolicy, POLICY_NAMES } from "../control/policies.js";
import type { CustomPolicy, CustomPolicyFactory, PolicyFactory, PolicyPlan } from "../control/policy.js";
import { codeOf } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { defaultExportOf, instanceOf, type PolicyShape } from "../sim/policy-module.js";

const SHAPE: PolicyShape = { methods: ["decide"], builtInNames: POLICY_NAMES };
/** Well inside the two seconds after which every control lapses. */
const LONGEST_DECISION_MS = 1000;
/** A policy that hangs is not asked again for this long, or the daemon would do little else than wait for it. */
const REST_SECONDS = 60;

export { isPolicyModule } from "../sim/policy-module.js";

/**
 * Loads a researcher's policy. Whenever it later throws, overruns or answers nonsense, `onFault` gets a sentence that
 * says so, and FEA decides that step.
 */
export async function loadPolicyModule(
  given: string | CustomPolicyFactory,
  onFault: (message: string) => void,
  limitMs: number = LONGEST_DECISION_MS,
): Promise<PolicyFactory> {
  const path = typeof given === "string" ? given : "the policy function";
  const create = typeof given === "string" ? await defaultExportOf<CustomPolicyFactory>(given, SHAPE) : given;
  return (options) => {
    const policy = instanceOf(() => create({ ...options }), path, SHAPE);
    const fault = (message: string): void => onFault(`The policy in ${quoted(path)} failed: ${message}`);
    return {
      name: policy.name,
      options,
      decide: guarded(timeLimited(policy, limitMs), createPolicy("fea", options), fault),
    };
  };
}

/** Running a script is the one way to interrupt a loop that never ends. It is no sandbox. */
function timeLimited(policy: CustomPolicy, limitMs: number): CustomPolicy {
  const context = createContext();
  const script = new Script("decide()");
  let overran = false;
  let restsUntilSeconds = -Infinity;
  return {
    name: policy.name,
    decide(snapshot): PolicyPlan {
      const tooSlow = (): Error => new Error(`decide took more than ${limitMs} ms.`);
      if (snapshot.atSeconds < restsUntilSeconds) throw tooSlow();
      context.decide = (): PolicyPlan => policy.decide(snapshot);
      try {
        const plan = script.runInContext(context, { timeout: limitMs });
        overran = false;
        return plan;
      } catch (error) {
        if (codeOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
        // A single overrun may be the fault of an overloaded machine.
        if (overran) restsUntilSeconds = snapshot.atSeconds + REST_SECONDS;
        overran = true;
        throw tooSlow();
      }
    },
  };
}
