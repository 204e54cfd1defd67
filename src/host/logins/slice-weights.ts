import { clamp, mean, sumOf } from "../../model/statistics.js";
import { DEFAULT_WEIGHT, MAX_WEIGHT } from "../cpu/cpu-group.js";
import type { Bystanders } from "./slice-use.js";

/** The daemon and the machine's services are in system.slice, and an administrator's shell in user.slice. */
const LEAST_USER_SLICE_WEIGHT = 5;
const MOST_USER_SLICE_WEIGHT = 2000;
/** Less than this is a login's idle chatter. */
export const NOTABLE_CORES: number = 0.05;

export interface SliceContender {
  weight: number;
  /** The cores that it would use if it had the machine to itself. */
  wantedCores: number;
}

export interface SliceWeights {
  /** In the order of the logins that were given. */
  logins: number[];
  /** Null leaves it as it was. */
  userSlice: number | null;
}

/** What each gets when all share by weight and none takes more than it wants. */
function shareByWeight(contenders: readonly SliceContender[], cores: number): Map<SliceContender, number> {
  const shares = new Map<SliceContender, number>();
  let coresLeft = cores;
  let weightLeft = sumOf(contenders, ({ weight }) => weight);
  for (const contender of contenders.toSorted((a, b) => a.wantedCores / a.weight - b.wantedCores / b.weight)) {
    const share = Math.min(contender.wantedCores, (coresLeft * contender.weight) / weightLeft);
    shares.set(contender, share);
    coresLeft -= share;
    weightLeft -= contender.weight;
  }
  return shares;
}

/**
 * Turns one flat list of weights into systemd's two levels. The jobs are in system.slice, whose weight is left alone,
 * beside the services. Each login's slice is in user.slice, beside those of users who must keep the share they had.
 */
export function sliceWeights(
  logins: readonly SliceContender[],
  jobs: readonly SliceContender[],
  { userCores, serviceCores }: Bystanders,
  machineCores: number,
): SliceWeights {
  const isBusy = ({ wantedCores }: SliceContender): boolean => wantedCores >= NOTABLE_CORES;
  const busyLogins = logins.filter(isBusy);
  if (busyLogins.length === 0) return { logins: logins.map(() => DEFAULT_WEIGHT), userSlice: null };

  // Left alone, systemd halves the machine between the two slices, and shares the users' half equally.
  const hasJobs = jobs.some(isBusy);
  const cores = machineCores - Math.min(serviceCores, machineCores / 2);
  const busyUsers = userCores.filter((used) => used >= NOTABLE_CORES).length;
  const coresDueToEach = (hasJobs ? machineCores / 2 : cores) / (busyUsers + busyLogins.length);
  // What such a user leaves unused would fall to the logins alone, so only what they take is set aside.
  const ungovernedCores = sumOf(userCores, (used) => Math.min(used, coresDueToEach));
  const shares = shareByWeight([...logins, ...jobs], cores - ungovernedCores);
  const isHeldBack = (contender: SliceContender): boolean => shares.get(contender)! < contender.wantedCores;
  const coresOf = (side: readonly SliceContender[]): number => sumOf(side, (contender) => shares.get(contender)!);
  // A side that gets all that it wants should also get it promptly, so it counts for as much as its heaviest member.
  const heldBack = [...logins, ...jobs].find(isHeldBack);
  const coresPerWeight = heldBack ? shares.get(heldBack)! / heldBack.weight : null;
  const claimOf = (side: readonly SliceContender[]): number =>
    side.some(isHeldBack)
      ? coresOf(side)
      : Math.max(coresOf(side), ...side.filter(isBusy).map(({ weight }) => weight * coresPerWeight!));

  const typical = mean(
    (busyLogins.some(isHeldBack) ? busyLogins.filter(isHeldBack) : busyLogins).map(({ weight }) => weight),
  );
  const scale =
    busyUsers > 0 && coresPerWeight !== null
      ? (DEFAULT_WEIGHT * coresPerWeight) / coresDueToEach
      : DEFAULT_WEIGHT / typical;
  const userSlice =
    hasJobs && coresPerWeight !== null
      ? (DEFAULT_WEIGHT * (claimOf(logins) + ungovernedCores)) / (claimOf(jobs) + serviceCores)
      : null;
  return {
    logins: logins.map(({ weight }) => Math.round(clamp(weight * scale, 1, MAX_WEIGHT))),
    userSlice: userSlice && Math.round(clamp(userSlice, LEAST_USER_SLICE_WEIGHT, MOST_USER_SLICE_WEIGHT)),
  };
}
