import { Random } from "../../model/random.js";
import type { LearnedTable } from "../../schedule/consolidation/learner.js";
import { Engine } from "../engine.js";
import { DataCentre } from "./datacentre.js";
import { CentralFramework, DecentralizedFramework, type Framework, type FrameworkName } from "./frameworks.js";
import { GroupedFramework } from "./grouped-framework.js";
import { PERIOD_SECONDS, type VmLoad } from "./load.js";
import { type Charges, DEFAULT_CHARGES, Network, NO_CHARGES } from "./manager.js";
import { PhysicalMeter } from "./meter.js";
import { ConsolidationPolicy, type ConsolidationPolicyName, type ConsolidationPolicySettings } from "./policies.js";
import { type Counters, type Figures, figuresBetween, type Period } from "./results.js";
import { createServers, createVms, placeAtStart } from "./scenario.js";

export const DEFAULT_GROUP_SIZE: number = 100;
export const DEFAULT_PEERS: number = 16;
const HYBRID_FANOUT = 10;
/** A host that may raise alarms looks at its own load this many times a period. */
const LOOKS_A_PERIOD = 10;
const PERIODS_BETWEEN_MERGES = 12;
const CLOUDSIM_ROUND_OFFSET_SECONDS = 0.1;

export interface ConsolidationSettings extends ConsolidationPolicySettings {
  load: VmLoad;
  hosts: number;
  policy: ConsolidationPolicyName;
  framework: FrameworkName;
  seed: number;
  groupSize?: number;
  peers?: number;
  /** By default hosts raise alarms where they decide for themselves: in the decentralized and hybrid frameworks. */
  alarms?: boolean;
  charges?: Charges;
  onProgress?: (fraction: number) => void;
  afterEvent?: (centre: DataCentre) => void;
}

export interface ConsolidationResult extends Figures {
  policy: ConsolidationPolicyName;
  parameter: number | null;
  refusedMigrations: number;
  escalations: number;
  skippedRounds: number;
  /** The mean time from a report to the arrival of an order that was based on it. */
  decisionDelaySeconds: number;
  endedVms: number;
  periods: Period[];
  table: LearnedTable | null;
}

function createFramework(settings: ConsolidationSettings, network: Network, policy: ConsolidationPolicy): Framework {
  const { framework, groupSize = DEFAULT_GROUP_SIZE, peers = DEFAULT_PEERS } = settings;
  const machines = network.centre.servers.map((server) => server.view);
  if (framework === "central") return new CentralFramework(network, machines, policy.createAlgorithm());
  if (framework === "decentralized") {
    return new DecentralizedFramework(
      network,
      machines,
      policy.createAlgorithm(),
      peers,
      new Random(settings.seed).fork(),
    );
  }
  const fanout = framework === "hybrid" ? HYBRID_FANOUT : Number.POSITIVE_INFINITY;
  return new GroupedFramework(network, machines, () => policy.createAlgorithm(), groupSize, fanout);
}

class Simulation {
  private readonly engine: Engine;
  private readonly centre: DataCentre;
  private readonly network: Network;
  private readonly policy: ConsolidationPolicy | null;
  private readonly framework: Framework | null;
  private readonly tallies: Counters[] = [];

  constructor(private readonly settings: ConsolidationSettings) {
    const { load, cloudsim, afterEvent } = settings;
    const policy = settings.policy === "none" ? null : new ConsolidationPolicy(settings.policy, settings);
    const historyLength = policy?.historyLength ?? 0;
    const servers = createServers(settings.hosts, cloudsim, historyLength);
    const vms = createVms(load.vmCount, cloudsim, historyLength);
    placeAtStart(servers, vms, cloudsim && policy ? policy.startingAlgorithm() : null);
    this.engine = new Engine(0, afterEvent && (() => afterEvent(this.centre)));
    this.centre = new DataCentre(servers, vms, load, this.engine, cloudsim);
    this.network = new Network(this.centre, this.engine, cloudsim ? NO_CHARGES : (settings.charges ?? DEFAULT_CHARGES));
    this.policy = policy;
    this.framework = policy && createFramework(settings, this.network, policy);
  }

  run(): ConsolidationResult {
    const { engine, centre, network, tallies } = this;
    const { load, cloudsim, onProgress } = this.settings;
    for (let period = 0; period < load.sampleCount; period++) {
      const offsetSeconds = cloudsim && period > 0 ? CLOUDSIM_ROUND_OFFSET_SECONDS : 0;
      engine.at(period * PERIOD_SECONDS + offsetSeconds, () => this.beginPeriod(period));
      engine.run((period + 1) * PERIOD_SECONDS);
      onProgress?.((period + 1) / load.sampleCount);
    }
    // CloudSim stops counting at its last refresh.
    if (!cloudsim) centre.meter.refreshAll();
    this.tally();
    return {
      policy: this.settings.policy,
      parameter: this.policy?.parameter ?? null,
      ...figuresBetween(tallies[0]!, tallies.at(-1)!),
      refusedMigrations: centre.refusedMigrations,
      escalations: network.escalations,
      skippedRounds: network.skippedRounds,
      decisionDelaySeconds: network.orders > 0 ? network.orderAgeSeconds / network.orders : 0,
      endedVms: centre.endedVms.size,
      periods: tallies.slice(1).map((end, period) => ({
        startSeconds: period * PERIOD_SECONDS,
        ...figuresBetween(tallies[period]!, end),
      })),
      table: this.policy?.table() ?? null,
    };
  }

  private beginPeriod(period: number): void {
    const { centre, framework } = this;
    // CloudSim's first round is at the end of the first period, and it counts nothing before that.
    const isCounted = period > 0 || !this.settings.cloudsim;
    centre.advanceLoad();
    if (isCounted) centre.takeStock();
    this.tally();
    if (!framework || !isCounted) return;
    framework.round();
    if (period % PERIODS_BETWEEN_MERGES === 0) this.network.messages += this.policy!.shareTables();
    if (this.raisesAlarms && centre.meter instanceof PhysicalMeter) this.watch(centre.meter, framework);
  }

  private get raisesAlarms(): boolean {
    const { alarms, framework } = this.settings;
    return alarms ?? (framework === "decentralized" || framework === "hybrid");
  }

  /** Until the next round, each running host keeps looking at its own load. */
  private watch(meter: PhysicalMeter, framework: Framework): void {
    const { centre, engine } = this;
    const running = centre.servers.filter((server) => server.isOn);
    const look = (): void => {
      for (const server of running) {
        // A host that is already sending a VM away waits to see the effect.
        if (!meter.isSaturated(server) || server.isSheddingLoad) continue;
        server.report(centre.progress, false);
        framework.alarm(server.view);
      }
    };
    for (let count = 1; count < LOOKS_A_PERIOD; count++) engine.after((count * PERIOD_SECONDS) / LOOKS_A_PERIOD, look);
  }

  private tally(): void {
    const { meter, nowSeconds, migrations } = this.centre;
    this.tallies.push({ ...meter.totals, seconds: nowSeconds, migrations, messages: this.network.messages });
  }
}

export function simulateConsolidation(settings: ConsolidationSettings): ConsolidationResult {
  return new Simulation(settings).run();
}
