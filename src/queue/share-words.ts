import type { JobReport } from "../control/report.js";
import type { JobSettings, JobShare } from "../model/job.js";
import { projectOfAccount } from "../model/project.js";
import { CPU, type ResourceId } from "../model/resources.js";
import { plural } from "../model/text.js";
import { formatPercent } from "../model/units.js";

/** A limit on the cores of all the jobs of a user or a project. */
export interface SharedCoreLimit {
  account: string;
  cores: number;
}

type Limits = Pick<JobSettings, "maxCpus" | "maxRate"> & {
  sharedCores?: SharedCoreLimit | null;
  paceSetter?: string | null;
};

export function resourceName(resource: ResourceId): string {
  return resource === CPU ? "the CPU" : `GPU ${resource.slice("gpu".length)}`;
}

function describeLimit(
  { limit, wanted, measured }: JobReport,
  { maxCpus, maxRate, sharedCores, paceSetter }: Limits,
  policy: string,
): string {
  if (paceSetter && (limit.kind === "max-cpus" || limit.kind === "max-rate"))
    return `It is held to the pace of its tasks on ${paceSetter}, where others want the machine too.`;
  switch (limit.kind) {
    case "idle":
      return "It is idle: it asks for no CPU or GPU time.";
    case "satisfied":
      return "It gets all that it asks for.";
    case "max-cpus":
      if (sharedCores) {
        const holder = projectOfAccount(sharedCores.account) === null ? "user" : "project";
        return `It is held to its part of its ${holder}'s limit of ${plural(sharedCores.cores, "core")} (--max-cpus).`;
      }
      return `It is held at its own limit of ${maxCpus} cores (--max-cpus).`;
    case "max-rate":
      return `It is held at its own limit of ${maxRate} a second (--max-rate).`;
    case "paced":
      return `The policy ${policy} holds it at its rate.`;
    case "contended": {
      const [wants, gets] = [wanted, measured].map((shares) => formatPercent(shares[limit.resource] ?? 0));
      const others = limit.outside ? "Programs outside Fairwarp use" : "Others want";
      return `${others} ${resourceName(limit.resource)} too: it wants ${wants} and gets ${gets}.`;
    }
  }
}

/** A job's share, and why it is no larger in plain words. */
export function shareOf(report: JobReport, limits: Limits, policy: string): JobShare {
  const { wanted, allocated, measured, limit, floorScaled } = report;
  const shortfall = floorScaled ? " The promised rates do not all fit, so each is scaled down, its own included." : "";
  return {
    wanted,
    allocated,
    measured,
    limitedBy: limit.kind === "contended" ? limit.resource : null,
    explanation: describeLimit(report, limits, policy) + shortfall,
  };
}
