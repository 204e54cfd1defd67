/** The limits of setrlimit(2), named as prlimit(1) names them, in the order of their numbers. */
export const RESOURCE_LIMITS = [
  "cpu",
  "fsize",
  "data",
  "stack",
  "core",
  "rss",
  "nproc",
  "nofile",
  "memlock",
  "as",
  "locks",
  "sigpending",
  "msgqueue",
  "nice",
  "rtprio",
  "rttime",
] as const;

export type ResourceLimitName = (typeof RESOURCE_LIMITS)[number];

/** In the kernel's units. Null is unlimited. */
export interface ResourceLimit {
  soft: number | null;
  hard: number | null;
}

/** What a process hands down to its children, beside its environment, folder and umask. */
export interface Inheritance {
  limits?: Partial<Record<ResourceLimitName, ResourceLimit>>;
  nice?: number;
}

export interface FullInheritance {
  limits: Record<ResourceLimitName, ResourceLimit>;
  nice: number;
}

function lesser(first: number | null, second: number | null): number | null {
  return first === null || second === null ? (first ?? second) : Math.min(first, second);
}

/** A process may lower its nice value as far as 20 less its limit on that. */
function lowestNice({ limits, nice }: FullInheritance): number {
  return Math.min(nice, Math.max(-20, 20 - (limits.nice.hard ?? 40)));
}

/** What was asked, as far as a process with the caller's own could set it. What was not asked is the caller's own. */
export function grantedTo(caller: FullInheritance, asked: Inheritance): FullInheritance {
  const limits = { ...caller.limits };
  for (const name of RESOURCE_LIMITS) {
    const limit = asked.limits?.[name];
    if (!limit) continue;
    const hard = lesser(limit.hard, caller.limits[name].hard);
    limits[name] = { soft: lesser(limit.soft, hard), hard };
  }
  return { limits, nice: Math.max(asked.nice ?? caller.nice, lowestNice(caller)) };
}

/** Whether the first could give its children all that the second could, and more. */
export function canGiveMore(first: FullInheritance, second: FullInheritance): boolean {
  const margins = RESOURCE_LIMITS.map(
    (name) => (first.limits[name].hard ?? Number.MAX_VALUE) - (second.limits[name].hard ?? Number.MAX_VALUE),
  );
  margins.push(lowestNice(second) - lowestNice(first));
  return margins.every((margin) => margin >= 0) && margins.some((margin) => margin > 0);
}
