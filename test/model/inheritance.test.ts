import { describe, expect, test } from "vitest";
import {
  canGiveMore,
  type FullInheritance,
  grantedTo,
  type Inheritance,
  RESOURCE_LIMITS,
} from "../../src/model/resource-limits.js";
import { threadDefaults } from "../../src/model/thread-defaults.js";

function shell({ limits, nice = 0 }: Inheritance = {}): FullInheritance {
  const unlimited = Object.fromEntries(RESOURCE_LIMITS.map((name) => [name, { soft: null, hard: null }]));
  return { limits: { ...unlimited, nice: { soft: 0, hard: 0 }, ...limits }, nice };
}

describe("limits", () => {
  const files = (soft: number | null, hard: number | null) => ({ limits: { nofile: { soft, hard } } });

  test("are granted only as far as the caller could set them", () => {
    const caller = shell({ ...files(100, 500), nice: 5 });
    expect(grantedTo(caller, {})).toEqual(caller);
    expect(grantedTo(caller, { ...files(300, 400), nice: 7 })).toMatchObject({ ...files(300, 400), nice: 7 });
    expect(grantedTo(caller, { ...files(null, null), nice: -20 })).toMatchObject({ ...files(500, 500), nice: 5 });
    expect(grantedTo(shell({ limits: { nice: { soft: 0, hard: 25 } } }), { nice: -20 }).nice).toBe(-5);
  });

  test("make one shell better than another only if it is worse in nothing", () => {
    expect(canGiveMore(shell(), shell({ nice: 19 }))).toBe(true);
    expect(canGiveMore(shell(), shell(files(256, 256)))).toBe(true);
    expect(canGiveMore(shell(files(900, 900)), shell(files(5, 900)))).toBe(false);
    expect(canGiveMore(shell({ nice: 5 }), shell(files(256, 256)))).toBe(false);
    expect(canGiveMore(shell(files(256, 256)), shell({ nice: 5 }))).toBe(false);
  });
});

describe("thread defaults", () => {
  function environmentOf(cores: number | null, given: Record<string, string> = {}, script: string | null = null) {
    const entries = Object.entries({ ...given, ...threadDefaults(cores, (name) => given[name], script) });
    return Object.fromEntries(entries.filter(([, value]) => value !== null));
  }

  test("follow the ceiling, rounded up, and are absent without one", () => {
    expect(environmentOf(0.2)).toMatchObject({ OMP_NUM_THREADS: "1", MKL_NUM_THREADS: "1", GOMAXPROCS: "1" });
    expect(environmentOf(99.5)).toMatchObject({ OMP_NUM_THREADS: "100", NUMEXPR_NUM_THREADS: "64" });
    expect(environmentOf(null)).toEqual({});
  });

  test("never override the user's choice, also where a library's own variable would", () => {
    expect(environmentOf(2, { MKL_NUM_THREADS: "7" })).toMatchObject({ MKL_NUM_THREADS: "7", OMP_NUM_THREADS: "2" });
    expect(environmentOf(2, { OMP_NUM_THREADS: "7" })).toMatchObject({ OMP_NUM_THREADS: "7", GOMAXPROCS: "2" });
    expect(environmentOf(2, { OMP_NUM_THREADS: "7" })).not.toHaveProperty("MKL_NUM_THREADS");
    expect(environmentOf(2, {}, "export OMP_NUM_THREADS=1\n")).not.toHaveProperty("OPENBLAS_NUM_THREADS");
  });

  test("are not handed down to a job that a job submits", () => {
    const inJob = { ...environmentOf(2), GOMAXPROCS: "5" };
    expect(environmentOf(8, inJob)).toMatchObject({ OMP_NUM_THREADS: "8", MKL_NUM_THREADS: "8", GOMAXPROCS: "5" });
    expect(environmentOf(null, inJob)).toEqual({ GOMAXPROCS: "5" });
  });
});
