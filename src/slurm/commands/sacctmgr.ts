import { hostname } from "node:os";
import { type Association, readAssociations } from "../associations.js";
import type { Api } from "../backend.js";
import { SlurmError } from "../failure.js";
import { blankColumns, chooseColumns, formatReport, REPORT_OPTIONS, type ReportColumn } from "../format/report.js";
import { formatMemory } from "../format/values.js";
import { COMMON_OPTIONS, parseArguments, splitList } from "../getopt.js";
import { printLines } from "../output.js";
import { CLUSTER_NAME } from "../site.js";

const OPTIONS = {
  ...COMMON_OPTIONS,
  ...REPORT_OPTIONS,
  help: { short: "h" },
  associations: { short: "s" },
  immediate: { short: "i" },
  quiet: { short: "Q" },
  readonly: { short: "r" },
} as const;

/** `name` is that of the entity that is listed. */
type EntityRow = Association & { name: string };

function limitsOf({ user: { maxGpus, maxMemoryBytes } }: EntityRow): string {
  const limits = [
    maxGpus !== null && `gres/gpu=${maxGpus}`,
    maxMemoryBytes !== null && `mem=${formatMemory(maxMemoryBytes)}`,
  ];
  return limits.filter(Boolean).join();
}

const COLUMNS: ReportColumn<EntityRow>[] = [
  { title: "Account", width: 10, aliases: ["Accounts", "Acct"], value: (row) => row.account },
  { title: "User", width: 10, aliases: ["Users"], value: (row) => row.user.name },
  { title: "Name", width: 10, value: (row) => row.name },
  { title: "Cluster", width: 10, aliases: ["Clusters"], value: () => CLUSTER_NAME },
  { title: "ControlHost", width: 15, value: hostname },
  { title: "Def Acct", width: 10, aliases: ["DefaultAccount"], value: (row) => row.defaultAccount },
  { title: "Def QOS", width: 9, aliases: ["DefaultQOS"], value: () => null },
  {
    title: "Admin",
    width: 9,
    aliases: ["AdminLevel"],
    value: (row) => (row.user.name === "root" ? "Administrator" : "None"),
  },
  { title: "Descr", width: 20, aliases: ["Description"], value: (row) => row.name },
  { title: "Org", width: 20, aliases: ["Organization"], value: (row) => row.name },
  { title: "Share", width: 9, aliases: ["Shares", "FairShare"], value: (row) => row.user.weight },
  { title: "QOS", width: 20, aliases: ["QOSLevel"], value: (row) => row.qos.join() },
  { title: "MaxJobs", width: 7, value: (row) => row.user.maxRunning },
  { title: "GrpTRES", width: 13, value: limitsOf },
  ...blankColumns<EntityRow>(`MaxSubmit:9:MaxSubmitJobs MaxWall:11:MaxWallDurationPerJob MaxTRESPU:13:MaxTRESPerUser
    MaxJobsPU:9:MaxJobsPerUser MaxSubmitPU:11:MaxSubmitJobsPerUser:MaxSubmitJobsPU Partition:10 Priority:10 GrpJobs:7
    GrpSubmit:9:GrpSubmitJobs GrpWall:11 GrpTRESMins:13 GrpTRESRunMins:13 MaxTRES:13:MaxTRESPerJob:MaxTRESPJ
    MaxTRESPerNode:14:MaxTRESPN MaxTRESMins:13:MaxTRESMinsPerJob MaxNodes:8:MaxNodesPerJob MaxCPUs:8:MaxCPUsPerJob
    MaxCPUMins:11:MaxCPUMinsPerJob MinTRES:13:MinTRESPerJob ControlPort:12 RPC:5 Flags:40 Preempt:10 PreemptMode:11
    GraceTime:10 UsageFactor:11 MaxTRESPA:13:MaxTRESPerAccount MaxJobsPA:9:MaxJobsPerAccount
    MaxSubmitPA:11:MaxSubmitJobsPerAccount:MaxSubmitJobsPA MaxCPUsPU:9:MaxCPUsPerUser MaxNodesPU:10:MaxNodesPerUser
    GrpCPUs:8 GrpCPUMins:11 GrpNodes:8 GrpMem:7:GrpMemory GrpJobsAccrue:13 MaxJobsAccrue:13 MinPrioThres:12:MinPrioThreshold
    UsageThres:10:UsageThreshold LimitFactor:11 PreemptExemptTime:19 ID:6 ParentID:8 ParentName:10 Coordinators:20
    DefaultWCKey:10`),
];

interface Entity {
  namesOf(association: Association): string[];
  format: string;
}

const ASSOCIATION_FORMAT =
  "cluster,account,partition,share,priority,maxjobs,maxnodes,maxcpus,maxsubmit,maxwall,maxcpumins,qos,defaultqos";

const ENTITIES: Record<string, Entity> = {
  users: { namesOf: ({ user }) => [user.name], format: "user,defaultaccount,admin" },
  accounts: { namesOf: ({ account }) => [account], format: "account,descr,org" },
  associations: {
    namesOf: ({ user }) => [user.name],
    format: `cluster,account,user,partition,share,priority,grpjobs,grptres,grpsubmit,grpwall,grptresmins,maxjobs,maxtres,
      maxtrespernode,maxsubmit,maxwall,maxtresmins,qos,defaultqos,grptresrunmins`,
  },
  qos: { namesOf: ({ qos }) => qos, format: "name,priority,maxwall,maxtres,maxtrespu,maxjobspu,maxsubmitpu" },
  clusters: { namesOf: () => [CLUSTER_NAME], format: "cluster,controlhost,controlport,rpc,qos,defaultqos" },
};

export async function main(api: Api, words: string[]): Promise<number> {
  const options = parseArguments("sacctmgr", words, OPTIONS);
  const [verb = "", typed = "", ...rest] = options.operands;
  if (!/^(list|show)$/i.test(verb)) {
    throw new SlurmError(`invalid keyword: ${verb}`, "Only list and show are offered. See `fairwarp users`.");
  }
  const kind = Object.keys(ENTITIES).find((known) => typed !== "" && known.startsWith(typed.toLowerCase()));
  if (!kind)
    throw new SlurmError("No valid entity in list command", `Give one of ${Object.keys(ENTITIES).join(", ")}.`);
  const { namesOf, format } = ENTITIES[kind]!;

  const conditions = rest.filter((word) => !/^(where|with\w+|wo\w*limits|tree)$/i.test(word));
  const valuesOf = (key: string): string[] | undefined => {
    const pairs = conditions.map((word) => (word.includes("=") ? word : `name=${word}`).split(/=(.*)/s));
    const own = pairs.filter(([given]) => key.startsWith(given!.toLowerCase()));
    return own.length === 0 ? undefined : own.flatMap(([, value]) => splitList(value!));
  };
  const withAssociations =
    kind === "associations" || options.has("associations") || rest.some((word) => /^withas/i.test(word));
  const [names, accounts] = [valuesOf("names"), valuesOf("accounts")];
  const { chosen } = await readAssociations(api, valuesOf("users") ?? (kind === "users" ? names : undefined));

  const rows = chosen
    .filter(({ account }) => accounts?.includes(account) ?? true)
    .flatMap((association) => namesOf(association).map((name) => ({ ...association, name })))
    .filter(({ name }, at, all) => withAssociations || all.findIndex((other) => other.name === name) === at)
    .filter(({ name }) => names?.includes(name) ?? true);
  const usual = splitList(withAssociations && kind !== "associations" ? `${format},${ASSOCIATION_FORMAT}` : format);
  const columns = chooseColumns(valuesOf("format") ?? usual, COLUMNS, (name) => `Unknown field '${name}'`);
  printLines(formatReport(columns, rows, options));
  return 0;
}
