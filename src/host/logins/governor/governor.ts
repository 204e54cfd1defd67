import { dirname } from "node:path";
import { groupBy } from "../../../model/statistics.js";
import { removeCgroup } from "../../cpu/cpu-group.js";
import { type LoginOrder, type Order, type ProcessMove, sliceOf } from "../orders.js";
import { type CpuHierarchy, isWithin } from "./holding.js";
import type { Journal, SliceSetting } from "./journal.js";
import { OwnGroups } from "./own-groups.js";
import { keyOf, Slices } from "./slices.js";

const NO_LOGINS = { logins: [], userSliceWeight: null, moves: [] };

function sliceSettingsOf(
  logins: readonly LoginOrder[],
  userSliceWeight: number | null,
): Array<SliceSetting & { value: number }> {
  const setting = (
    unit: string,
    property: SliceSetting["property"],
    value: number | null,
  ): Array<SliceSetting & { value: number }> => (value === null ? [] : [{ unit, property, value }]);
  return [
    ...setting("user.slice", "CPUWeight", userSliceWeight),
    ...logins.flatMap(({ uid, sliceWeight, sliceCores }) => [
      ...setting(sliceOf(uid), "CPUWeight", sliceWeight),
      ...setting(sliceOf(uid), "CPUQuota", sliceCores && Math.ceil(100 * sliceCores)),
    ]),
  ];
}

/** Makes the machine match an order. A step that fails is reported, and does not keep the others from being made. */
export class Governor {
  private readonly ownGroups: OwnGroups;
  private readonly slices: Slices;
  /** The daemon asks for each move once, so those that a full disk has prevented are kept for the next order. */
  private readonly unmadeMoves: ProcessMove[] = [];

  constructor(
    private readonly hierarchy: CpuHierarchy,
    private readonly journal: Journal,
    private readonly report: (error: unknown) => void,
  ) {
    this.ownGroups = new OwnGroups(hierarchy, journal);
    this.slices = new Slices(hierarchy, journal);
  }

  async obey({ logins, userSliceWeight, moves }: Omit<Order, "loginScript">): Promise<void> {
    const { journal, ownGroups, slices } = this;
    const settings = sliceSettingsOf(logins, userSliceWeight);
    const wanted = new Set(settings.map(keyOf));
    const unwanted = Object.values(journal.slices).filter((record) => !wanted.has(keyOf(record)));
    await this.each(unwanted, (record) => slices.restore(record));
    for (const [uid, holding] of Object.entries(journal.holdings)) {
      const login = logins.find((each) => each.uid === Number(uid));
      if (login && (login.cgroup?.path ?? holding.cgroup.path) === holding.cgroup.path) continue;
      this.hierarchy.empty(holding);
      delete journal.holdings[Number(uid)];
      await this.each([journal], () => journal.save());
    }

    await this.each(settings, (setting) => slices.set(setting, setting.value));
    const latestMoves = new Map([...this.unmadeMoves.splice(0), ...moves].map((move) => [move.pid, move]));
    const movesByUid = groupBy([...latestMoves.values()], ({ to }) => to?.uid);
    await this.each(logins, ({ uid, cgroup }) => {
      const due = movesByUid.get(uid) ?? [];
      if (!cgroup) return slices.take(uid, due);
      try {
        ownGroups.open(uid, cgroup);
        return ownGroups.take(uid, due);
      } catch (error) {
        this.unmadeMoves.push(...due.filter((move) => this.hierarchy.cgroupOf(move) !== null));
        throw error;
      }
    });
    for (const move of movesByUid.get(undefined) ?? []) this.evict(move);
  }

  /** Undoes all that this governor or an earlier one has done. */
  async releaseAll(): Promise<void> {
    const ours = Object.values(this.journal.holdings).filter(({ isOurs }) => isOurs);
    await this.obey(NO_LOGINS);
    await this.each([this.slices], (slices) => slices.finish());
    // The jobs' groups share this parent, which stays for as long as they do.
    for (const { cgroup } of ours) removeCgroup(dirname(cgroup.path));
  }

  private evict(move: ProcessMove): void {
    const current = this.hierarchy.cgroupOf(move);
    const holding = Object.values(this.journal.holdings).find(
      ({ cgroup }) => current && isWithin(current, cgroup.path),
    );
    if (holding) this.hierarchy.sendBack(move.pid, holding);
  }

  private async each<T>(items: readonly T[], step: (item: T) => Promise<void> | void): Promise<void> {
    await Promise.all(items.map(async (item) => step(item)).map((done) => done.catch(this.report)));
  }
}
