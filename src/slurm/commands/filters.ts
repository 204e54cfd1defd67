// What squeue, sacct and scancel select jobs by.
import type { Job } from "../../model/job.js";
import type { Api } from "../backend.js";
import { SlurmError } from "../failure.js";
import { expandHostlist } from "../hostlist.js";
import { accountOf, currentRunOf, partitionOf, qosOf } from "../job-view.js";
import { distinct, type JobReference, jobsReferredTo, parseReference } from "../lookup.js";

/** Each list is undefined where it was not given. */
export interface Filters {
  users?: string[];
  names?: string[];
  accounts?: string[];
  partitions?: string[];
  qos?: string[];
  reservations?: string[];
  wckeys?: string[];
  nodeList?: string;
}

export function matcherFor({
  users,
  names,
  accounts,
  partitions,
  qos,
  reservations,
  wckeys,
  nodeList,
}: Filters): (job: Job) => boolean {
  const nodes = nodeList === undefined ? undefined : expandHostlist(nodeList);
  const among = (wanted: string[] | undefined, ...values: Array<string | null | undefined>): boolean =>
    wanted?.some((item) => values.includes(item)) ?? true;
  return (job: Job): boolean =>
    among(users, job.user) &&
    among(names, job.name) &&
    among(accounts, accountOf(job)) &&
    among(partitions, ...partitionOf(job).split(",")) &&
    among(qos, qosOf(job)) &&
    among(reservations, job.reservation) &&
    among(wckeys, job.slurm?.wckey) &&
    (currentRunOf(job)?.nodeList ?? [undefined]).some((node) => among(nodes, node));
}

/** `complaint` starts the message about one that is malformed. */
export function readReferences(texts: readonly string[], complaint: string): JobReference[] {
  return texts.map((text) => {
    const reference = parseReference(text);
    if (!reference) throw new SlurmError(`${complaint} ${text}`);
    return reference;
  });
}

export async function jobsOfAll(api: Api, references: readonly JobReference[]): Promise<Job[]> {
  const found: Job[][] = [];
  for (const reference of references) found.push(await jobsReferredTo(api, reference));
  return distinct(found.flat());
}

/** Whether the references name this step of a job, or the job as a whole. */
export function namesStep(
  references: readonly JobReference[],
  numbers: readonly number[],
  step: string | null,
): boolean {
  const own = references.filter(({ number }) => numbers.includes(Number(number)));
  return own.length === 0 || own.some((reference) => reference.step === null || reference.step === step);
}
