// What every kind of policy module has in common: a default export that makes a policy with a name of its own.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { InputError, messageOf } from "../model/errors.js";
import { quoted } from "../model/text.js";

const NAME_PATTERN = /^[\w][\w.+-]{0,39}$/;

/** What one kind of policy must look like. */
export interface PolicyShape {
  /** It needs at least one of these functions. */
  methods: readonly string[];
  builtInNames: readonly string[];
}

/** Whether a policy is given as a module's path, and not as a built-in name. */
export function isPolicyModule(nameOrPath: string): boolean {
  return /\/|\.[cm]?js$/i.test(nameOrPath);
}

function describe({ methods }: PolicyShape): string {
  return `{ name, ${methods.join(", ")} }`;
}

export async function defaultExportOf<Factory>(path: string, shape: PolicyShape): Promise<Factory> {
  if (!existsSync(path)) throw new InputError(`There is no policy module at ${quoted(path)}. Check the path.`);
  const module = await import(pathToFileURL(resolve(path)).href).catch((error: unknown) => {
    throw new InputError(`The policy module ${quoted(path)} could not be loaded: ${messageOf(error)}`);
  });
  if (typeof module.default === "function") return module.default;
  throw new InputError(`${quoted(path)} must have a default export that is a function returning ${describe(shape)}.`);
}

/** Makes a policy and checks its shape. `source` is the module's path, or what stands for it in messages. */
export function instanceOf<Policy>(create: () => Policy, source: string, shape: PolicyShape): Policy {
  let policy: Record<string, unknown> | null | undefined;
  try {
    policy = create() as typeof policy;
  } catch (error) {
    throw new InputError(`The default export of ${quoted(source)} failed: ${messageOf(error)}`);
  }
  if (policy instanceof Promise) policy.catch(() => {});
  if (!shape.methods.some((method) => typeof policy?.[method] === "function") || typeof policy?.name !== "string") {
    throw new InputError(`The default export of ${quoted(source)} must return ${describe(shape)}, and not a promise.`);
  }
  if (!NAME_PATTERN.test(policy.name) || shape.builtInNames.includes(policy.name)) {
    throw new InputError(
      `The policy in ${quoted(source)} is named ${quoted(policy.name)}. Give it a name of its own, of up to 40 letters, digits and dashes.`,
    );
  }
  return policy as Policy;
}

/** A factory that checks each policy that it makes, from a module's path or from the library's caller. */
export async function checkedFactory<Policy, Args extends unknown[]>(
  given: string | ((...args: Args) => Policy),
  shape: PolicyShape,
): Promise<(...args: Args) => Policy> {
  const create = typeof given === "string" ? await defaultExportOf<(...args: Args) => Policy>(given, shape) : given;
  return (...args) =>
    instanceOf(() => create(...args), typeof given === "string" ? given : "the policy function", shape);
}

/** A fault ends the simulation, since figures got by any other rule would be credited to the wrong policy. */
export function answerOf<T>(
  name: string,
  method: string,
  ask: () => T,
  isValid: (answer: T) => boolean,
  expected: string,
): T {
  let answer: T;
  try {
    answer = ask();
  } catch (error) {
    throw new InputError(`The policy ${quoted(name)} failed in ${method}: ${messageOf(error)}`);
  }
  if (answer instanceof Promise) answer.catch(() => {});
  if (isValid(answer)) return answer;
  throw new InputError(`The policy ${quoted(name)} failed: ${method} must return ${expected}.`);
}
