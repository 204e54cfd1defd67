import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Hierarchy } from "../../../src/schedule/hierarchy/escalation.js";
import { assignGroups, membersByGroup } from "../../../src/schedule/hierarchy/groups.js";
import { MAX_OFFERS, mayFit, mergeSummaries, summarize } from "../../../src/schedule/hierarchy/summary.js";

const room = fc.tuple(fc.nat(20), fc.nat(20), fc.nat(20));
const fits = (rooms: number[][], need: number[]) => rooms.some((free) => need.every((amount, d) => amount <= free[d]!));

describe("groups", () => {
  it("stay bounded, and nobody moves when others join or leave", () => {
    const names = fc.uniqueArray(fc.constantFrom("__proto__", ..."abcdefghijklmnop"));
    fc.assert(
      fc.property(fc.array(names), fc.integer({ min: 1, max: 5 }), (memberships, size) => {
        let before = new Map<string, number>();
        for (const machines of memberships) {
          const after = assignGroups(machines, before, size);
          expect([...after.keys()].sort()).toEqual([...machines].sort());
          for (const members of membersByGroup(after)) expect(members.length).toBeLessThanOrEqual(size);
          for (const [name, group] of after) expect(group).toBe(before.get(name) ?? group);
          before = after;
        }
      }),
    );
  });

  it("fill a gap before a new one opens, and split when the bound shrinks", () => {
    const first = assignGroups("abcd", new Map<string, number>(), 2);
    expect(membersByGroup(assignGroups("bcdef", first, 2))).toEqual([["b", "e"], ["c", "d"], ["f"]]);
    expect(membersByGroup(assignGroups("abcd", first, 1))).toEqual([["a"], ["c"], ["b"], ["d"]]);
  });
});

describe("summaries", () => {
  it("are bounded and never hide room, however they are merged", () => {
    fc.assert(
      fc.property(fc.array(fc.array(room, { maxLength: 40 })), room, (groups, need) => {
        const merged = mergeSummaries(groups.map(summarize));
        expect(merged.offers.length).toBeLessThanOrEqual(MAX_OFFERS);
        for (const free of groups.flat()) expect(mayFit(merged, free)).toBe(true);
        if (fits(groups.flat(), need)) expect(mayFit(merged, need)).toBe(true);
      }),
    );
  });

  it("do not add one machine's cores to another's memory", () => {
    const summary = summarize([
      [8, 1],
      [1, 64],
    ]);
    expect([mayFit(summary, [8, 1]), mayFit(summary, [4, 32])]).toEqual([true, false]);
    expect(summary.total).toEqual([9, 65]);
  });
});

describe("escalation", () => {
  it("reaches every group with room, once, and never narrows", () => {
    const groups = fc.array(fc.array(room, { maxLength: 3 }), { maxLength: 30 });
    fc.assert(
      fc.property(groups, room, fc.nat(32), fc.integer({ min: 2, max: 5 }), (rooms, need, home, fanout) => {
        const found = [...new Hierarchy(rooms.map(summarize), fanout).search(home, need)];
        const withRoom = [...rooms.keys()].filter((group) => fits(rooms[group]!, need));
        expect(found.map(({ group }) => group).sort((a, b) => a - b)).toEqual(withRoom);
        expect(found.map(({ level }) => level)).toEqual(found.map(({ level }) => level).sort());
      }),
    );
  });

  it("looks at home, then next door, then at the roomiest further off", () => {
    const summaries = [[1], [9], [2], [3], undefined].map((free) => free && summarize([free]));
    expect([...new Hierarchy(summaries, 2).search(2, [1])]).toEqual([
      { group: 2, level: 0 },
      { group: 3, level: 1 },
      { group: 1, level: 2 },
      { group: 0, level: 2 },
    ]);
  });
});
