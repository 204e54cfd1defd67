import { messageOf } from "../model/errors.js";
import { quoted } from "../model/text.js";
import type { CustomPolicy, PolicyOrder, PolicyPlan, PolicySnapshot } from "./policy.js";

const ORDER_KEYS = ["share", "sleepSeconds", "intervalSeconds"];

/**
 * Runs someone else's policy on a copy of the snapshot and checks its answer. When it throws or answers nonsense,
 * `onFault` is told why and `fallback` decides instead.
 */
export function guarded(
  policy: CustomPolicy,
  fallback: CustomPolicy,
  onFault: (message: string) => void,
): CustomPolicy["decide"] {
  return (snapshot) => {
    try {
      return checkedPlan(policy.decide(copyOf(snapshot)), snapshot);
    } catch (error) {
      onFault(error instanceof Error || typeof error === "string" ? messageOf(error) : "it threw what is no Error.");
      return fallback.decide(snapshot);
    }
  };
}

function copyOf(snapshot: PolicySnapshot): PolicySnapshot {
  const jobs = snapshot.jobs.map((job) => ({
    ...job,
    used: { ...job.used },
    wanted: { ...job.wanted },
    optimal: { ...job.optimal },
  }));
  return { ...snapshot, capacity: { ...snapshot.capacity }, jobs };
}

function checkedPlan(answer: unknown, snapshot: PolicySnapshot): PolicyPlan {
  if (answer instanceof Promise) {
    // Left alone, its rejection would end the process.
    answer.catch(() => {});
    throw new Error("decide returned a promise. It must return its Map at once.");
  }
  if (!(answer instanceof Map)) throw new Error("decide must return a Map from job ids to orders.");
  const plan = new Map<string, PolicyOrder>();
  for (const { id } of snapshot.jobs) {
    if (answer.has(id)) plan.set(id, checkedOrder(answer.get(id), `the order for job ${quoted(id)}`, snapshot));
  }
  return plan;
}

function checkedOrder(order: unknown, place: string, { capacity }: PolicySnapshot): PolicyOrder {
  const fields = fieldsOf(order, place, ORDER_KEYS);
  const checked = {
    sleepSeconds: amountOf(fields.sleepSeconds ?? 0, `sleepSeconds in ${place}`),
    intervalSeconds: amountOf(fields.intervalSeconds ?? 0, `intervalSeconds in ${place}`),
  };
  if (fields.share === undefined) return checked;
  const share = Object.entries(fieldsOf(fields.share, `share in ${place}`, Object.keys(capacity))).map(
    ([resource, amount]) => [
      resource,
      Math.min(amountOf(amount, `share.${resource} in ${place}`), capacity[resource]!),
    ],
  );
  return { ...checked, share: Object.fromEntries(share) };
}

function fieldsOf(value: unknown, place: string, keys: readonly string[]): Record<string, unknown> {
  if (typeof value !== "object" || value === null) throw new Error(`${place} must be an object.`);
  const unknown = Object.keys(value).find((key) => !keys.includes(key));
  if (unknown !== undefined) throw new Error(`${place} has the key ${quoted(unknown)}. Use ${keys.join(", ")}.`);
  return value as Record<string, unknown>;
}

function amountOf(value: unknown, place: string): number {
  if (typeof value === "number" && Number.isFinite(value) && value >= 0) return value;
  throw new Error(`${place} is ${quoted(String(value))}. It must be a finite number, 0 or more.`);
}
