import { afterEach, beforeEach, expect, test } from "vitest";
import type { Host, JobControl, JobCounters } from "../../src/control/host.js";

/** A host, with the means to run CPU-bound jobs on it and to let time pass. */
export interface HostUnderTest {
  host: Host;
  /** Starts a job that spends `UNIT_SECONDS` of CPU time on each unit of work, and returns its id. */
  start(threads: number): string;
  wait(seconds: number): Promise<void>;
  stopAll(): Promise<void>;
  close(): Promise<void>;
}

export const UNIT_SECONDS = 0.005;
const TURN_SECONDS = 0.1;
const FREE: JobControl = { weights: {}, ceilings: {}, sleepSeconds: 0, intervalSeconds: 0 };

/** What the control loop relies on. The bounds are wide, and relative, so that a busy machine passes. */
export function hostContract(open: () => HostUnderTest): void {
  let subject: HostUnderTest;
  beforeEach(() => {
    subject = open();
  });
  afterEach(() => subject.close());

  /** Holds these controls, and returns how fast each job's counters grew once they had taken effect. */
  async function hold(seconds: number, controls: Record<string, Partial<JobControl>>, renewed = true) {
    const full = new Map(Object.entries(controls).map(([id, control]) => [id, { ...FREE, ...control }]));
    const samples = [];
    for (let turn = -3; turn < seconds / TURN_SECONDS; turn++) {
      if (renewed) subject.host.enforce(full);
      await subject.wait(TURN_SECONDS);
      samples.push(subject.host.measure());
    }
    const measured = samples.slice(2);
    return Object.keys(controls).map((id) => {
      const growthOf = (counter: (counters: JobCounters) => number | undefined) => {
        const totals = measured.map((sample) => counter(sample.jobs.get(id)!) ?? 0);
        expect(totals).toEqual(totals.toSorted((a, b) => a - b));
        return (totals.at(-1)! - totals[0]!) / (measured.at(-1)!.atSeconds - measured[0]!.atSeconds);
      };
      return {
        cores: growthOf((counters) => counters.usedSeconds.cpu),
        waited: growthOf((counters) => counters.waitedSeconds.cpu),
        rate: growthOf((counters) => counters.units),
        slept: growthOf((counters) => counters.sleptSeconds),
      };
    });
  }

  test("weights divide the cores whatever the threads, and use, waiting and units are counted", async () => {
    const cores = subject.host.capacity.cpu!;
    const [wide, narrow] = [subject.start(4 * cores), subject.start(2 * cores)];
    const [light, heavy] = await hold(1.2, {
      [wide]: { weights: { cpu: 0.25 } },
      [narrow]: { weights: { cpu: 0.75 } },
    });
    const inAll = light!.cores + heavy!.cores;
    expect(heavy!.cores / inAll).toBeGreaterThan(0.62);
    expect(heavy!.cores / inAll).toBeLessThan(0.88);
    expect(inAll).toBeLessThan(1.1 * cores);
    expect(light!.waited).toBeGreaterThan(light!.cores);
    expect((heavy!.rate * UNIT_SECONDS) / heavy!.cores).toBeCloseTo(1, 0);

    await subject.stopAll();
    expect(subject.host.measure().jobs.size).toBe(0);
  });

  test("a ceiling and an interval hold on an idle machine, and lapse when they are not renewed", async () => {
    const [capped, paced] = [subject.start(1), subject.start(1)];
    const controls = { [capped]: { ceilings: { cpu: 0.1 } }, [paced]: { intervalSeconds: 0.1 } };
    const held = await hold(1, controls);
    expect(held[0]!.cores).toBeGreaterThan(0.03);
    expect(held[0]!.cores).toBeLessThan(0.15);
    expect(held[1]!.rate).toBeGreaterThan(5);
    expect(held[1]!.rate).toBeLessThan(13);
    expect(held[1]!.slept).toBeGreaterThan(0.4);

    await subject.wait(1.9);
    const freed = await hold(0.5, controls, false);
    expect(freed[0]!.cores).toBeGreaterThan(0.15);
    expect(freed[1]!.rate).toBeGreaterThan(20);
  });
}
