// `simulate packing`, for the command and the library.
import { suggestName } from "../../input/spelling.js";
import { InputError } from "../../model/errors.js";
import { Random } from "../../model/random.js";
import { plural, quoted } from "../../model/text.js";
import { type Observer, type Outputs, withColumns } from "../outputs.js";
import { checkedFactory, isPolicyModule } from "../policy-module.js";
import { describePod } from "./cluster.js";
import type { PackingPolicyFactory } from "./custom-policy.js";
import { generateNodes, generatePods } from "./generate.js";
import { PACKING_POLICIES, type PackingPolicy } from "./policies.js";
import { homelessPods } from "./simulation.js";
import { type PackingPolicyResult, packingCsv, packingReport, packingText, studyPacking } from "./study.js";
import { PACKING_COLUMNS, readNodes, readPods } from "./trace.js";

export const USUAL_PACKING = { hosts: 200, load: 1.3, policy: "fairwarp" } as const;

/** The flags of `simulate packing`. */
export interface PackingOptions {
  nodes?: string;
  pods?: string;
  column?: readonly string[];
  hosts?: number;
  /** Built-in rules, paths of policy modules, or what such a module would export. */
  policy?: ReadonlyArray<string | PackingPolicyFactory>;
  load?: number;
  repeat?: number;
  seed?: number;
}

type PackingRun = Omit<PackingPolicyResult, "curve">;

/** The first policy's figures stand at the top level. */
export interface PackingJson extends PackingRun {
  seed: number;
  load: number;
  nodes: number;
  runs: PackingRun[];
}

async function policyOf(choice: string | PackingPolicyFactory): Promise<PackingPolicy | PackingPolicyFactory> {
  if (typeof choice === "function" || isPolicyModule(choice)) {
    return checkedFactory(choice, { methods: ["cost"], builtInNames: PACKING_POLICIES });
  }
  const policy = PACKING_POLICIES.find((name) => name === choice);
  if (policy) return policy;
  throw new InputError(`There is no policy called ${quoted(choice)}. ${suggestName(choice, PACKING_POLICIES)}`);
}

export async function runPacking(
  options: PackingOptions,
  { onProgress, onWarning }: Observer,
): Promise<Outputs<PackingJson>> {
  const { seed = 1, repeat = 1, load = USUAL_PACKING.load, hosts = USUAL_PACKING.hosts } = options;
  const policies = await Promise.all((options.policy ?? [USUAL_PACKING.policy]).map(policyOf));
  const random = new Random(seed);
  const [forNodes, forPods] = [random.fork(), random.fork()];
  const { nodes, pods } = withColumns(options.column, PACKING_COLUMNS, (names) => ({
    nodes: options.nodes === undefined ? generateNodes(hosts, forNodes) : readNodes(options.nodes, names),
    pods: options.pods === undefined ? generatePods(forPods) : readPods(options.pods, names),
  }));
  const homeless = homelessPods(nodes, pods);
  if (homeless.length > 0) {
    onWarning?.(
      `No node, even empty, suits ${plural(homeless.length, "pod")} of ${pods.length}. The first wants ` +
        `${describePod(homeless[0]!)}. Check the units and GPU models in both lists.`,
    );
  }
  const plan = { nodes, pods, policies, load, seed, repeat };
  const results = studyPacking(plan, onProgress);
  const runs = results.map(({ curve: _, ...figures }) => figures);
  return {
    json: { seed, load, nodes: nodes.length, ...runs[0]!, runs },
    text: () => packingText(plan, results),
    csv: () => packingCsv(results),
    report: () => packingReport(plan, results),
  };
}
