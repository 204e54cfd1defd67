import { expect, test } from "vitest";
import { type SliceContender, sliceWeights } from "../../../src/host/logins/slice-weights.js";
import { sum } from "../../../src/model/statistics.js";

const CORES = 8;
const NOBODY = { userCores: [], serviceCores: 0 };
const hog = (weight: number): SliceContender => ({ weight, wantedCores: CORES });

/** What the kernel gives each login, each ungoverned user and the jobs, when all of them want every core. */
function kernelShares(logins: SliceContender[], jobs: SliceContender[], ungoverned = 0) {
  const weights = sliceWeights(logins, jobs, { userCores: Array(ungoverned).fill(CORES), serviceCores: 0 }, CORES);
  const users = jobs.length === 0 ? 1 : weights.userSlice! / (weights.userSlice! + 100);
  const total = sum(weights.logins) + 100 * ungoverned;
  const percent = (fraction: number) => Math.round(fraction * 100);
  return {
    logins: weights.logins.map((weight) => percent((users * weight) / total)),
    ungoverned: ungoverned && percent((users * 100) / total),
    jobs: percent(1 - users),
  };
}

test("logins and jobs share as if they were side by side", () => {
  expect(kernelShares([hog(1), hog(1), hog(1)], [hog(1)])).toEqual({ logins: [25, 25, 25], ungoverned: 0, jobs: 25 });
  expect(kernelShares([hog(0.1)], [hog(0.6), hog(0.3)])).toEqual({ logins: [10], ungoverned: 0, jobs: 90 });
  expect(kernelShares([hog(0.25), hog(0.75)], [])).toEqual({ logins: [25, 75], ungoverned: 0, jobs: 0 });
});

test("a user who is not governed keeps the share that systemd would have given", () => {
  expect(kernelShares([hog(1)], [hog(1), hog(1)], 1)).toEqual({ logins: [25], ungoverned: 25, jobs: 50 });
  expect(kernelShares([hog(1)], [hog(4)], 1)).toEqual({ logins: [15], ungoverned: 25, jobs: 60 });
  expect(kernelShares([hog(1), hog(3)], [], 2)).toEqual({ logins: [13, 38], ungoverned: 25, jobs: 0 });
});

test("a light job that is served first does not bring its high weight to the other jobs", () => {
  const { userSlice } = sliceWeights([hog(0.3)], [hog(0.3), { weight: 10, wantedCores: 0.1 }], NOBODY, CORES);
  expect(userSlice).toBe(98);
});

test("user.slice is left alone unless a login competes with a job", () => {
  const idle = { weight: 0.1, wantedCores: 0 };
  expect(sliceWeights([idle], [hog(1)], { ...NOBODY, userCores: [1] }, CORES)).toEqual({
    logins: [100],
    userSlice: null,
  });
  expect(sliceWeights([hog(1)], [idle], NOBODY, CORES).userSlice).toBeNull();
  expect(
    sliceWeights([{ weight: 1, wantedCores: 1 }], [{ weight: 1, wantedCores: 1 }], NOBODY, CORES).userSlice,
  ).toBeNull();
});

test("what services and light users take is not taken from one side alone", () => {
  // The login and the job each get 3 of the 8 cores, and the other 2 go with one of them.
  expect(sliceWeights([hog(1)], [hog(1)], { userCores: [], serviceCores: 2 }, CORES).userSlice).toBe(60);
  expect(sliceWeights([hog(1)], [hog(1)], { userCores: [1, 1], serviceCores: 0 }, CORES).userSlice).toBe(167);
  expect(sliceWeights([hog(1)], [hog(1)], { userCores: [0.1], serviceCores: 0 }, CORES).userSlice).toBe(103);
});
