import type { ControlReport, JobTerms } from "../control/report.js";
import { CPU, type PerResource } from "../model/resources.js";
import { groupBy, sumOf } from "../model/statistics.js";
import type { RunTerms } from "./executor.js";

/** What a reserved job that wants nothing yet is taken to want, so that it has cores to grow into. */
const LEAST_WANTED = 0.01;

/** A reservation's cores are divided among its runs by what they last wanted. Its GPUs are theirs alone already. */
export function divideReservations(runs: readonly RunTerms[], latest: ControlReport | undefined): JobTerms[] {
  const inside = runs.filter(({ reservation }) => reservation?.cores);
  const wanted = new Map(inside.length > 0 ? latest?.jobs.map((job) => [job.id, job.wanted[CPU]]) : []);
  const wantedBy = ({ id }: RunTerms): number => Math.max(LEAST_WANTED, wanted.get(id) ?? 0);

  const reserved = new Map<string, PerResource>();
  for (const members of groupBy(inside, ({ reservation }) => reservation!.id).values()) {
    const total = sumOf(members, wantedBy);
    for (const run of members) reserved.set(run.id, { [CPU]: (run.reservation!.cores * wantedBy(run)) / total });
  }
  return runs.map((run) => ({ ...run, reserved: reserved.get(run.id) ?? {} }));
}
