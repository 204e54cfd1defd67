// sstat: sacct's columns for the steps that are running.
import type { Api } from "../backend.js";
import { SlurmError } from "../failure.js";
import { chooseColumns, formatReport, REPORT_OPTIONS } from "../format/report.js";
import { COMMON_OPTIONS, parseArguments, splitList, valued } from "../getopt.js";
import { currentRunOf, liveStepsOf } from "../job-view.js";
import { jobsReferredTo } from "../lookup.js";
import { printDiagnostic, printLines } from "../output.js";
import { readReferences } from "./filters.js";
import { type AccountingLine, accountColumns } from "./sacct-columns.js";

const OPTIONS = {
  ...COMMON_OPTIONS,
  ...REPORT_OPTIONS,
  help: { short: "h" },
  allsteps: { short: "a" },
  format: valued("o", "fields"),
  jobs: valued("j"),
  noconvert: {},
} as const;

const PLAIN = "jobid,maxrss,maxrssnode,avecpu,ntasks";

export async function main(api: Api, words: string[]): Promise<number> {
  const options = parseArguments("sstat", words, OPTIONS);
  const ids = options.list("jobs") ?? splitList(options.operands.join());
  if (ids.length === 0) throw new SlurmError("sstat: error: You didn't give me any jobs to stat.");
  const known = accountColumns(options.has("noconvert") ? "none" : undefined);
  const fields = options.list("format") ?? splitList(PLAIN);
  const columns = chooseColumns(fields, known, (name) => `sstat: error: Invalid field requested: "${name}"`);

  const accounts: AccountingLine[] = [];
  for (const reference of readReferences(ids, "sstat: fatal: Bad job/step specified:")) {
    const jobs = await jobsReferredTo(api, reference);
    const job = jobs.find(({ number }) => String(number) === reference.number) ?? jobs[0];
    const steps = job ? liveStepsOf(job).filter(({ id }) => id === (reference.step ?? id)) : [];
    if (steps.length === 0) printDiagnostic(`sstat: error: no steps running for job ${reference.number}`);
    const scriptFirst = steps.toSorted((first, second) => Number(second.id === "batch") - Number(first.id === "batch"));
    for (const step of options.has("allsteps") ? scriptFirst : steps.slice(0, 1)) {
      accounts.push({ job: job!, indexes: [], run: currentRunOf(job!), step });
    }
  }
  printLines(formatReport(columns, accounts, options));
  return 0;
}
