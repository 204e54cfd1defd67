import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { createContext, Script } from "node:vm";
import { guarded } from "../control/guard.js";
import { createPolicy, isPolicyName } from "../control/policies.js";
import type { CustomPolicy, CustomPolicyFactory, PolicyFactory, PolicyOptions, PolicyPlan } from "../control/policy.js";
import { codeOf, InputError, messageOf } from "../model/errors.js";
import { quoted } from "../model/text.js";

const NAME_PATTERN = /^[\w][\w.+-]{0,39}$/;
/** Well inside the two seconds after which every control lapses. */
const LONGEST_DECISION_MS = 1000;
/** A policy that hangs is not asked again for this long, or the daemon would do little else than wait for it. */
const REST_SECONDS = 60;

/** Whether a policy is given as a module's path, and not as a built-in name. */
export function isPolicyModule(nameOrPath: string): boolean {
  return /\/|\.[cm]?js$/i.test(nameOrPath);
}

/**
 * Loads a researcher's policy. Whenever it later throws, overruns or answers nonsense, `onFault` gets a sentence that
 * says so, and FEA decides that step.
 */
export async function loadPolicyModule(
  path: string,
  onFault: (message: string) => void,
  limitMs: number = LONGEST_DECISION_MS,
): Promise<PolicyFactory> {
  const create = await defaultExportOf(path);
  return (options) => {
    const policy = instanceOf(create, options, path);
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
        // Once may be an overloaded machine's fault.
        if (overran) restsUntilSeconds = snapshot.atSeconds + REST_SECONDS;
        overran = true;
        throw tooSlow();
      }
    },
  };
}

async function defaultExportOf(path: string): Promise<CustomPolicyFactory> {
  if (!existsSync(path)) throw new InputError(`There is no policy module at ${quoted(path)}. Check the path.`);
  const module = await import(pathToFileURL(resolve(path)).href).catch((error: unknown) => {
    throw new InputError(`The policy module ${quoted(path)} could not be loaded: ${messageOf(error)}`);
  });
  if (typeof module.default === "function") return module.default;
  throw new InputError(`${quoted(path)} must have a default export that is a function returning { name, decide }.`);
}

function instanceOf(create: CustomPolicyFactory, options: PolicyOptions, path: string): CustomPolicy {
  let policy: Partial<CustomPolicy> | null | undefined;
  try {
    policy = create({ ...options });
  } catch (error) {
    throw new InputError(`The default export of ${quoted(path)} failed: ${messageOf(error)}`);
  }
  if (policy instanceof Promise) policy.catch(() => {});
  if (typeof policy?.decide !== "function" || typeof policy.name !== "string") {
    throw new InputError(`The default export of ${quoted(path)} must return { name, decide }, and not a promise.`);
  }
  if (!NAME_PATTERN.test(policy.name) || isPolicyName(policy.name)) {
    throw new InputError(
      `The policy in ${quoted(path)} is named ${quoted(policy.name)}. Give it a name of its own, of up to 40 letters, digits and dashes.`,
    );
  }
  return policy as CustomPolicy;
}
