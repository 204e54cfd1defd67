import { sumOf } from "../../model/statistics.js";
import { type Association, readAssociations } from "../associations.js";
import type { Api } from "../backend.js";
import { blankColumns, chooseColumns, formatReport, REPORT_OPTIONS, type ReportColumn } from "../format/report.js";
import { COMMON_OPTIONS, parseArguments, splitList, valued } from "../getopt.js";
import { ownName, userNames } from "../lookup.js";
import { printLines } from "../output.js";
import { CLUSTER_NAME } from "../site.js";

const OPTIONS = {
  ...COMMON_OPTIONS,
  ...REPORT_OPTIONS,
  accounts: valued("A"),
  all: { short: "a" },
  clusters: valued("M", "cluster"),
  format: valued("o"),
  long: { short: "l" },
  partition: { short: "m" },
  users: valued("u"),
  Users: { short: "U" },
} as const;

const PLAIN = "account,user,rawshares,normshares,rawusage,effectvusage,fairshare";
const LONG =
  "account,user,rawshares,normshares,rawusage,normusage,effectvusage,fairshare,levelfs,grptresmins,tresrunmins";

export async function main(api: Api, words: string[]): Promise<number> {
  const options = parseArguments("sshare", words, OPTIONS);
  const names = userNames(options.list("users")) ?? (options.has("all") ? undefined : [ownName()]);
  const { all, chosen } = await readAssociations(api, names);
  const users = [...new Set([...all, ...chosen.map(({ user }) => user)])];
  const share = ({ user }: Association): number => user.weight / sumOf(users, ({ weight }) => weight);
  const use = ({ user }: Association): number =>
    user.recentUseSeconds / (sumOf(users, (other) => other.recentUseSeconds) || 1);
  const fraction = (title: string, width: number, value: (row: Association) => number): ReportColumn<Association> => ({
    title,
    width,
    value: (row) => (Number.isFinite(value(row)) ? value(row).toFixed(6) : "inf"),
  });
  const known: ReportColumn<Association>[] = [
    { title: "Account", width: -20, value: (row) => row.account },
    { title: "Cluster", width: 10, value: () => CLUSTER_NAME },
    { title: "User", width: 10, value: (row) => row.user.name },
    { title: "RawShares", width: 10, value: (row) => row.user.weight },
    { title: "RawUsage", width: 11, value: (row) => Math.round(row.user.recentUseSeconds) },
    fraction("NormShares", 11, share),
    fraction("NormUsage", 11, use),
    fraction("EffectvUsage", 13, use),
    // Slurm's classic factor: 1 with no use, and a half for use in proportion to the share.
    fraction("FairShare", 10, (row) => 2 ** (-use(row) / share(row))),
    fraction("LevelFS", 10, (row) => share(row) / use(row)),
    ...blankColumns<Association>("Partition:12 ID:6 GrpTRESMins:30 GrpTRESRaw:30 TRESRunMins:30"),
  ];
  const fields = options.list("format") ?? splitList(options.has("long") ? LONG : PLAIN);
  const columns = chooseColumns(fields, known, (name) => `sshare: error: Invalid field requested: "${name}"`);
  const rows = chosen.filter(({ account }) => options.list("accounts")?.includes(account) ?? true);
  printLines(formatReport(columns, rows, options));
  return 0;
}
