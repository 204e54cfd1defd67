// The control loop knows jobs, and one level of groups above them. Whatever else is promised to several runs together
// is divided among them here, by what they last wanted.
import type { ControlReport, JobReport, JobTerms } from "../control/report.js";
import { CPU, type PerResource } from "../model/resources.js";
import { groupBy, sumOf } from "../model/statistics.js";
import type { RunTerms } from "./executor.js";
import { waterLevel } from "./water-level.js";

/** An idle run is counted as wanting this much, so that it already has a part when it wakes. */
const LEAST_WANTED = 0.01;
/** A run that keeps to its part of a core limit may grow by this factor a step, until it has its even part. */
const ROOM_TO_GROW = 1.25;
const LEAST_CORES = 0.01;

type ReportOf = (run: RunTerms) => JobReport | undefined;

export function jobTermsOf(runs: readonly RunTerms[], latest: ControlReport | undefined, cores: number): JobTerms[] {
  let reports: Map<string, JobReport> | undefined;
  const reportOf: ReportOf = ({ id }) => {
    reports ??= new Map(latest?.jobs.map((job) => [job.id, job]));
    return reports.get(id);
  };
  const [reserved, ceilings, weights] = [
    divideReservations(runs, reportOf),
    divideCoreLimits(runs, reportOf, cores),
    weighWithinProjects(runs, reportOf),
  ];
  return runs.map((run) => ({
    ...run,
    ...(run.project && { group: run.project.account, groupWeight: run.project.weight, weight: weights.get(run.id)! }),
    maxCpus: ceilings.get(run.id) ?? run.maxCpus,
    reserved: reserved.get(run.id) ?? {},
  }));
}

/** Only a reservation's cores are divided, since no other job is given its GPUs. */
function divideReservations(runs: readonly RunTerms[], reportOf: ReportOf): Map<string, PerResource> {
  const wantedBy = (run: RunTerms): number => Math.max(LEAST_WANTED, reportOf(run)?.wanted[CPU] ?? 0);
  const inside = runs.filter(({ reservation }) => reservation?.cores);
  const reserved = new Map<string, PerResource>();
  for (const members of groupBy(inside, ({ reservation }) => reservation!.id).values()) {
    const total = sumOf(members, wantedBy);
    for (const run of members) reserved.set(run.id, { [CPU]: (run.reservation!.cores * wantedBy(run)) / total });
  }
  return reserved;
}

/** A run that is at its ceiling is assumed to want every core, since the ceiling hides how much more it would use. */
function divideCoreLimits(runs: readonly RunTerms[], reportOf: ReportOf, cores: number): Map<string, number> {
  const ceilings = new Map<string, number>();
  const claimOf = (run: RunTerms): { run: RunTerms; weight: number; wanted: number } => {
    const report = reportOf(run);
    const isHungry = !report || report.limit.kind === "max-cpus";
    const wanted = isHungry ? Infinity : ROOM_TO_GROW * cores * (report.wanted[CPU] ?? 0);
    return { run, weight: run.weight, wanted: Math.min(wanted, ceilings.get(run.id) ?? run.maxCpus ?? Infinity) };
  };
  // Users' limits come first, so that a project's is divided by what its users may have.
  for (const level of ["user", "project"] as const) {
    const limitOf = (run: RunTerms): number | null | undefined =>
      level === "user" ? run.userCores : run.project?.cores;
    const limited = runs.filter((run) => limitOf(run));
    for (const members of groupBy(limited, (run) => (level === "user" ? run.group : run.project!.account)).values()) {
      const claims = members.map(claimOf);
      const perWeight = waterLevel(claims, limitOf(members[0]!)!);
      for (const { run, weight } of claims) {
        const own = ceilings.get(run.id) ?? run.maxCpus ?? Infinity;
        ceilings.set(run.id, Math.min(own, Math.max(LEAST_CORES, perWeight * weight)));
      }
    }
  }
  return ceilings;
}

/** Weights under which a project's share falls to its users by their weights, and then to each user's runs by theirs. */
function weighWithinProjects(runs: readonly RunTerms[], reportOf: ReportOf): Map<string, number> {
  const dominant = (shares: PerResource | undefined): number => Math.max(LEAST_WANTED, ...Object.values(shares ?? {}));
  const wantedBy = (run: RunTerms): number => dominant(reportOf(run)?.wanted ?? { [CPU]: 1 });
  const weights = new Map<string, number>();
  const inProjects = runs.filter(({ project }) => project);
  for (const members of groupBy(inProjects, ({ project }) => project!.account).values()) {
    const users = [...groupBy(members, ({ group }) => group).values()];
    const claims = users.map((own) => ({ weight: own[0]!.groupWeight, wanted: sumOf(own, wantedBy) }));
    const projectShare = sumOf(members, (run) => dominant(reportOf(run)?.allocated));
    const perUserWeight = waterLevel(claims, projectShare);
    for (const own of users) {
      const ownClaims = own.map((run) => ({ weight: run.weight, wanted: wantedBy(run) }));
      const perRunWeight = waterLevel(ownClaims, perUserWeight * own[0]!.groupWeight);
      for (const run of own) weights.set(run.id, perRunWeight * run.weight);
    }
  }
  return weights;
}
