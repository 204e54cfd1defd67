import type { Algorithm } from "../../schedule/consolidation/algorithm.js";
import type { HostView } from "../../schedule/consolidation/machine.js";
import { type Departure, type Move, Planner } from "../../schedule/consolidation/planner.js";
import type { Engine } from "../engine.js";
import type { DataCentre } from "./datacentre.js";
import type { Vm } from "./server.js";

/** What management costs. Decision time comes from counted work, never from a real clock, so a seed replays a run. */
export interface Charges {
  /** One way across the network. */
  latencySeconds: number;
  /** A manager's time to handle one message. */
  messageSeconds: number;
  /** Its time to examine one host or one summary. */
  checkSeconds: number;
}

export const NO_CHARGES: Charges = { latencySeconds: 0, messageSeconds: 0, checkSeconds: 0 };
export const DEFAULT_CHARGES: Charges = { latencySeconds: 1e-3, messageSeconds: 1e-4, checkSeconds: 1e-5 };

/** Orders that are settled within this time of one another leave together. */
const BATCH_SECONDS = 0.1;

/** What all managers of one run share. */
export class Network {
  messages = 0;
  escalations = 0;
  skippedRounds = 0;
  orders = 0;
  /** Summed over orders: the time from the report that prompted one to its arrival. */
  orderAgeSeconds = 0;

  constructor(
    readonly centre: DataCentre,
    readonly engine: Engine,
    readonly charges: Charges,
  ) {}

  /** Each order is a message to the source, its request to the destination, and the answer. */
  deliver(moves: readonly Move<Vm>[], reportSeconds: number, sentSeconds: number): void {
    const { centre, engine } = this;
    this.messages += 3 * moves.length;
    engine.at(sentSeconds + 3 * this.charges.latencySeconds, () => {
      this.orders += moves.length;
      this.orderAgeSeconds += moves.length * (engine.nowSeconds - reportSeconds);
      for (const { guest, from, to } of moves) centre.migrate(guest, centre.servers[from.id]!, centre.servers[to.id]!);
    });
  }
}

/** A process that does one thing at a time, so that work waits behind other work. */
export class Processor {
  busyUntilSeconds = 0;

  constructor(private readonly network: Network) {}

  /** Takes in messages that were sent at `sentSeconds`, makes its checks, and returns when it is done. */
  work(sentSeconds: number, messages: number, checks: number): number {
    const { latencySeconds, messageSeconds, checkSeconds } = this.network.charges;
    const startSeconds = Math.max(sentSeconds + latencySeconds, this.busyUntilSeconds);
    this.network.messages += messages;
    this.busyUntilSeconds = startSeconds + messages * messageSeconds + checks * checkSeconds;
    return this.busyUntilSeconds;
  }
}

/** Runs an algorithm over a set of hosts, and is charged simulated time for its work. */
export class Manager {
  readonly processor: Processor;

  constructor(
    private readonly network: Network,
    readonly algorithm: Algorithm,
    public scope: readonly HostView<Vm>[],
  ) {
    this.processor = new Processor(network);
  }

  /** The regular decision for `subjects`, after taking in so many messages. Returns the VMs that found no room. */
  round(subjects: readonly HostView<Vm>[], messages: number): Departure<Vm>[] {
    if (this.processor.busyUntilSeconds > this.network.engine.nowSeconds) {
      this.network.skippedRounds++;
      this.network.messages += messages;
      return [];
    }
    for (const machine of subjects) if (machine.isAwake) this.algorithm.observe?.(machine);
    return this.decide(messages, this.network.engine.nowSeconds, (planner) => {
      const stranded = planner.relieve(subjects);
      planner.empty(subjects);
      return stranded;
    });
  }

  /** Answers a host that has found itself saturated. The other hosts are known only from their last reports. */
  relieve(machine: HostView<Vm>, messages: number): Departure<Vm>[] {
    return this.decide(messages, this.network.engine.nowSeconds, (planner) => planner.relieve([machine], true));
  }

  /** Looks for room for a VM from another scope, whose host asked at `askedSeconds`. */
  admit(departure: Departure<Vm>, askedSeconds: number): boolean {
    return this.decide(1, askedSeconds, (planner) => planner.rehouse(departure));
  }

  private decide<T>(messages: number, reportSeconds: number, plan: (planner: Planner<Vm>) => T): T {
    const { network, processor } = this;
    const planner = new Planner(this.scope, this.algorithm);
    const outcome = plan(planner);
    const { moves, checks } = planner;
    const endSeconds = processor.work(network.engine.nowSeconds, messages, checks);
    // An order leaves once it is settled, and does not wait for the rest of the plan.
    const settledSeconds = (move: Move<Vm>): number =>
      endSeconds - (checks - move.checks) * network.charges.checkSeconds;
    for (let first = 0, end = 0; first < moves.length; first = end) {
      const closingSeconds = settledSeconds(moves[first]!) + BATCH_SECONDS;
      while (end < moves.length && settledSeconds(moves[end]!) <= closingSeconds) end++;
      network.deliver(moves.slice(first, end), reportSeconds, settledSeconds(moves[end - 1]!));
    }
    return outcome;
  }
}
