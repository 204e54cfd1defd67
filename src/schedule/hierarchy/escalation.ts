import { mayFit, mergeSummaries, type RoomSummary, roominess, type Summary, summarize } from "./summary.js";

export interface Candidate {
  group: number;
  /** How far the search had to widen: 0 for the group where it began, 1 for that group's siblings, and so on. */
  level: number;
}

/** The groups' summaries, merged upwards in a tree: scope `n` of one level holds scopes `n * fanout…` of the one below. */
export class Hierarchy {
  private readonly levels: Summary[][];

  /** A group with no summary, because it is empty or has not reported, is offered nothing. */
  constructor(
    summariesByGroup: ReadonlyArray<Summary | undefined>,
    private readonly fanout: number,
  ) {
    if (!(fanout >= 2)) throw new RangeError("A scope must hold at least two smaller ones");
    let below = Array.from(summariesByGroup, (summary) => summary ?? summarize([]));
    this.levels = [below];
    while (below.length > 1) {
      const above: Summary[] = [];
      for (let first = 0; first < below.length; first += fanout) {
        above.push(mergeSummaries(below.slice(first, first + fanout)));
      }
      this.levels.push(above);
      below = above;
    }
  }

  /** The number of scopes on each level, from the groups up to the one that holds them all. */
  get scopeCounts(): number[] {
    return this.levels.map((scopes) => scopes.length);
  }

  /** The scope on that level which holds the group. */
  scopeOf(group: number, level: number): number {
    return Math.floor(group / this.fanout ** level);
  }

  /**
   * Yields once each group that may have room: the nearest to `origin` first, and the roomiest among those equally
   * near.
   */
  *search(origin: number, need: RoomSummary): Generator<Candidate> {
    // An origin that lies outside the tree is equally far from every group.
    const isKnown = origin < this.levels[0]!.length;
    for (let level = isKnown ? 0 : this.levels.length - 1; level < this.levels.length; level++) {
      const scope = isKnown ? this.scopeOf(origin, level) : 0;
      const searched = isKnown && level > 0 ? this.scopeOf(origin, level - 1) : null;
      for (const group of this.groupsWithin(level, scope, need, searched)) yield { group, level };
    }
  }

  private *groupsWithin(
    level: number,
    scope: number,
    need: RoomSummary,
    skippedChild: number | null,
  ): Generator<number> {
    const summary = this.levels[level]![scope];
    if (!summary || !mayFit(summary, need)) return;
    if (level === 0) {
      yield scope;
      return;
    }
    const first = scope * this.fanout;
    const children = this.levels[level - 1]!.slice(first, first + this.fanout)
      .map((child, offset) => ({ scope: first + offset, copies: roominess(child, need) }))
      .filter((child) => child.scope !== skippedChild)
      .sort((a, b) => b.copies - a.copies || a.scope - b.scope);
    for (const child of children) yield* this.groupsWithin(level - 1, child.scope, need, null);
  }
}
