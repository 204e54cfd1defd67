import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Engine } from "../../src/sim/engine.js";

describe("the event engine", () => {
  it("runs each event once, by time, then rank, then order of scheduling", () => {
    const event = fc.record({ time: fc.nat(20), rank: fc.nat(2), cancelled: fc.boolean() });
    fc.assert(
      fc.property(fc.array(event, { maxLength: 200 }), (events) => {
        const engine = new Engine();
        const ran: typeof events = [];
        for (const each of events) {
          const scheduled = engine.at(each.time, () => ran.push({ ...each, time: engine.nowSeconds }), each.rank);
          if (each.cancelled) engine.cancel(scheduled);
        }
        engine.run();
        expect(ran).toEqual(events.filter((e) => !e.cancelled).sort((a, b) => a.time - b.time || a.rank - b.rank));
      }),
    );
  });

  it("keeps ties in the order they were scheduled, also from inside an event", () => {
    const engine = new Engine();
    const ran: string[] = [];
    engine.at(1, () => engine.after(0, () => ran.push("c")));
    engine.at(1, () => ran.push("a"));
    engine.at(1, () => ran.push("b"));
    engine.run();
    expect(ran).toEqual(["a", "b", "c"]);
  });

  it("stops at a given time, and goes on from there", () => {
    const seen: number[] = [];
    const engine: Engine = new Engine(10, () => seen.push(engine.nowSeconds));
    for (const delay of [1, 5, 9]) engine.after(delay, () => {});
    engine.run(16);
    expect([seen, engine.nowSeconds]).toEqual([[11, 15], 16]);
    engine.run();
    expect(seen).toEqual([11, 15, 19]);
  });

  it.each([4, Number.NaN])("refuses an event at %d when it is 5", (time) => {
    expect(() => new Engine(5).at(time, () => {})).toThrow(RangeError);
  });
});
