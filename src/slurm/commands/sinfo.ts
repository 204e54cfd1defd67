import type { Reservation, SiteRules } from "../../model/lab.js";
import { sumOf } from "../../model/statistics.js";
import type { Api } from "../backend.js";
import { SlurmError } from "../failure.js";
import {
  field,
  fieldsOf,
  formatListing,
  type ListingField,
  parseLetterFormat,
  parseNamedFormat,
  sortRows,
} from "../format/listing.js";
import { dateLine, formatClock, formatMoment, formatShortClock } from "../format/values.js";
import { type Arguments, COMMON_OPTIONS, parseArguments, valued } from "../getopt.js";
import { expandHostlist, formatHostlist } from "../hostlist.js";
import { formatGres, mebibytes, NODE_STATES, type NodeView, nodeStateOf, readRules, readSite } from "../node-view.js";
import { printLines } from "../output.js";
import { CLUSTER_NAME, DEFAULT_PARTITION, SLURM_VERSION } from "../site.js";

const OPTIONS = {
  ...COMMON_OPTIONS,
  all: { short: "a" },
  clusters: valued("M", "cluster"),
  dead: { short: "d" },
  exact: { short: "e" },
  federation: {},
  format: valued("o"),
  Format: valued("O"),
  hide: {},
  "list-reasons": { short: "R" },
  local: {},
  long: { short: "l" },
  noconvert: {},
  Node: { short: "N" },
  nodes: valued("n"),
  noheader: { short: "h" },
  partition: valued("p"),
  reservation: { short: "T" },
  responding: { short: "r" },
  sort: valued("S"),
  states: valued("t"),
  summarize: { short: "s" },
} as const;
type Options = Arguments<keyof typeof OPTIONS>;

/** Machines of one partition that are alike in every column shown. */
interface Group {
  partition: string;
  nodes: NodeView[];
  rules: SiteRules;
}

function ofNode(keys: string, header: string, value: (node: NodeView) => string | number): ListingField<Group> {
  return field<Group>(keys, header, ({ nodes }) => value(nodes[0]!));
}

/** Allocated, idle, other and total. */
function tally({ nodes }: Group, total: (node: NodeView) => number, allocated: (node: NodeView) => number): number[] {
  const busy = sumOf(nodes, allocated);
  const idle = sumOf(nodes, (node) => (node.state === "up" ? total(node) - allocated(node) : 0));
  return [busy, idle, sumOf(nodes, total) - busy - idle, sumOf(nodes, total)];
}

const one = (): number => 1;
const isBusy = (node: NodeView): number => Number(node.running > 0);
const cpus = (node: NodeView): number => node.cpus;

/** These add up over a group, so they do not split one. */
const TOTALS: ListingField<Group>[] = [
  field("%D nodes", "NODES", ({ nodes }) => nodes.length),
  field("%N nodelist", "NODELIST", ({ nodes }) => formatHostlist(nodes.map(({ name }) => name))),
  field("%A nodeai", "NODES(A/I)", (group) => tally(group, one, isBusy).slice(0, 2).join("/")),
  field("%F nodeaiot", "NODES(A/I/O/T)", (group) => tally(group, one, isBusy).join("/")),
  field("%C cpusstate", "CPUS(A/I/O/T)", (group) => tally(group, cpus, (node) => node.allocatedCpus).join("/")),
];

const FIELDS: ListingField<Group>[] = [
  ...TOTALS,
  field("%P partition", "PARTITION", ({ partition }) => `${partition}${partition === DEFAULT_PARTITION ? "*" : ""}`),
  field("%R partitionname", "PARTITION", ({ partition }) => partition),
  ofNode("%t statecompact", "STATE", (node) => NODE_STATES[nodeStateOf(node)]),
  ofNode("%T statelong", "STATE", nodeStateOf),
  ofNode("statecomplete", "STATECOMPLETE", nodeStateOf),
  ofNode("%E reason", "REASON", (node) => node.reason ?? "none"),
  ofNode("%n nodehost", "HOSTNAMES", (node) => node.name),
  ofNode("%o nodeaddr", "NODE_ADDR", (node) => node.name),
  ofNode("%c cpus", "CPUS", cpus),
  ofNode("%X sockets", "SOCKETS", cpus),
  ofNode("%z socketcorethread", "S:C:T", (node) => `${node.cpus}:1:1`),
  ofNode("%O cpusload", "CPU_LOAD", (node) => (node.cpuUtilization * node.cores).toFixed(2)),
  ofNode("%m memory", "MEMORY", (node) => mebibytes(node.memoryBytes)),
  ofNode("%e freemem", "FREE_MEM", (node) => mebibytes(Math.max(0, node.memoryBytes - node.usedMemoryBytes))),
  ofNode("allocmem", "ALLOCMEM", (node) => mebibytes(node.committedMemoryBytes)),
  ofNode("%G gres", "GRES", (node) => formatGres(node.gpus.length)),
  ofNode("gresused", "GRES_USED", (node) => (node.gpus.length > 0 ? `gpu:${node.allocatedGpus}` : "(null)")),
  field("%a available", "AVAIL", "up"),
  field("%b features_act", "ACTIVE_FEATURES", "(null)"),
  field("%B maxcpuspernode", "MAX_CPUS_PER_NODE", "UNLIMITED"),
  field("%d disk", "TMP_DISK", 0),
  field("%f features", "AVAIL_FEATURES", "(null)"),
  field("%g groups", "GROUPS", "all"),
  field("%h oversubscribe", "OVERSUBSCRIBE", "NO"),
  field("%H timestamp", "TIMESTAMP", "Unknown"),
  field("%I priorityjobfactor", "PRIO_JOB_FACTOR", 1),
  field("%l time", "TIMELIMIT", ({ rules }) =>
    rules.maxTimeSeconds ? formatShortClock(rules.maxTimeSeconds) : "infinite",
  ),
  field("%L defaulttime", "DEFAULTTIME", ({ rules }) =>
    rules.defaultTimeSeconds ? formatShortClock(rules.defaultTimeSeconds) : "n/a",
  ),
  field("%M preemptmode", "PREEMPT_MODE", "SUSPEND"),
  field("%p prioritytier priority", "PRIO_TIER", 1),
  field("%r root", "ROOT", "no"),
  field("%s size", "JOB_SIZE", "1-infinite"),
  field("%S allocnodes", "ALLOCNODES", "all"),
  field("%u user", "USER", "Unknown"),
  field("%U userlong", "USER", "Unknown"),
  field("%v version", "VERSION", SLURM_VERSION),
  field("%V cluster", "CLUSTER", "N/A"),
  field("%w weight", "WEIGHT", 1),
  field("%Y cores", "CORES", 1),
  field("%Z threads", "THREADS", 1),
  field("comment", "COMMENT", "(null)"),
  field("extra", "EXTRA", "(null)"),
];

const RESERVATION_FIELDS: ListingField<Reservation>[] = [
  field("%n", "RESV_NAME", ({ id }) => id),
  field("%t", "STATE", ({ startAt }) => (Date.parse(startAt) <= Date.now() ? "ACTIVE" : "INACTIVE")),
  field("%S", "START_TIME", ({ startAt }) => formatMoment(startAt, "")),
  field("%E", "END_TIME", ({ endAt }) => formatMoment(endAt, "")),
  field("%d", "DURATION", ({ startAt, endAt }) => formatClock((Date.parse(endAt) - Date.parse(startAt)) / 1000)),
  field("%N", "NODELIST", ({ node }) => node),
];

const BAD_FIELD = "sinfo: error: Invalid node format specification";

function usualFormat(options: Options): string {
  const long = options.has("long");
  if (options.has("summarize")) return "%#P %.5a %.10l %.16F %N";
  if (options.has("list-reasons")) return long ? "%20E %12U %19H %6t %N" : "%20E %9u %19H %N";
  if (options.has("Node")) return long ? "%#N %.7D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E" : "%#N %.7D %.#P %6t";
  if (long) return "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N";
  return process.env.SINFO_FORMAT || "%#P %.5a %.10l %.6D %.6t %N";
}

function isChosen(node: NodeView, options: Options): boolean {
  const state = nodeStateOf(node);
  const names = [state, NODE_STATES[state], "all", ...(state === "draining" ? ["drain"] : [])];
  if (options.has("list-reasons") && node.state === "up") return false;
  if (options.has(state === "down" ? "responding" : "dead")) return false;
  if (options.has("nodes") && !expandHostlist(options.get("nodes")!).includes(node.name)) return false;
  return options.list("states")?.some((wanted) => names.includes(wanted.toLowerCase())) ?? true;
}

export async function main(api: Api, words: string[]): Promise<number> {
  const options = parseArguments("sinfo", words, OPTIONS);
  if (options.operands.length > 0) throw new SlurmError(`sinfo: error: Unrecognized option: ${options.operands[0]}`);
  const withHeader = !options.has("noheader");
  if (options.has("reservation")) {
    const reservations = await api.get<Reservation[]>("/reservations");
    const layout = parseLetterFormat("%#n  %.8t  %.19S  %.19E  %.11d  %N", RESERVATION_FIELDS, BAD_FIELD);
    printLines(
      reservations.length > 0 ? formatListing(layout, reservations, withHeader) : ["No reservations in the system"],
    );
    return 0;
  }

  const layout = options.has("Format")
    ? parseNamedFormat(options.get("Format")!, FIELDS, BAD_FIELD)
    : parseLetterFormat(options.get("format") ?? usualFormat(options), FIELDS, BAD_FIELD);
  const distinguishing = fieldsOf(layout).filter((shown) => !TOTALS.includes(shown));
  const { nodes, partitions } = await readSite(api);
  const rules = await readRules(api);
  const groups = new Map<string, Group>();
  for (const partition of options.list("partition") ?? partitions) {
    for (const node of nodes.filter((known) => isChosen(known, options))) {
      const values = distinguishing.map(({ value }) => value({ partition, nodes: [node], rules }));
      const key = JSON.stringify([values, options.has("Node") && [partition, node.name]]);
      const group = groups.get(key) ?? { partition, nodes: [], rules };
      if (!group.nodes.includes(node)) group.nodes.push(node);
      groups.set(key, group);
    }
  }
  const sorted = sortRows([...groups.values()], options.get("sort") ?? (options.has("Node") ? "N" : ""), FIELDS);
  printLines([
    ...(withHeader && options.has("long") ? [dateLine()] : []),
    ...(withHeader && options.has("clusters") ? [`CLUSTER: ${CLUSTER_NAME}`] : []),
    ...formatListing(layout, sorted, withHeader),
  ]);
  return 0;
}
