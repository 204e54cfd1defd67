import type { Algorithm } from "../../schedule/consolidation/algorithm.js";
import type { HostView } from "../../schedule/consolidation/machine.js";
import type { Departure } from "../../schedule/consolidation/planner.js";
import { type Candidate, Hierarchy } from "../../schedule/hierarchy/escalation.js";
import { assignGroups, membersByGroup } from "../../schedule/hierarchy/groups.js";
import { type RoomSummary, type Summary, summarize } from "../../schedule/hierarchy/summary.js";
import { countAwake, type Framework } from "./frameworks.js";
import { Manager, type Network, Processor } from "./manager.js";
import type { Vm } from "./server.js";

/** A VM stays where it is once this many other groups have turned it down. */
const MAX_GROUPS_ASKED = 8;

interface EscalatingRequest {
  departure: Departure<Vm>;
  origin: number;
  candidates: Iterator<Candidate>;
  askedSeconds: number;
  groupsAsked: number;
}

function summarizeGroup({ scope, algorithm }: Manager): Summary {
  const rooms: RoomSummary[] = [];
  for (const machine of scope) {
    if (machine.closed) continue;
    const mips = machine.isAwake ? algorithm.headroom(machine) : machine.kind.capacity;
    if (mips > 0) rooms.push([mips, machine.freeMemory, machine.kind.coreCapacity]);
  }
  return summarize(rooms);
}

/**
 * Hosts form groups, each with a lead that sees its members in detail and passes up a summary. A VM that finds no room
 * in its group is offered to others through the leads above. With an infinite `fanout` there is one root above them all.
 */
export class GroupedFramework implements Framework {
  private readonly leads: Manager[];
  private readonly groupOf: Map<HostView<Vm>, number>;
  private readonly fanout: number;
  private hierarchy: Hierarchy;
  /** By level and scope. The leads are level 0. */
  private readonly processors: Processor[][];

  constructor(
    private readonly network: Network,
    machines: readonly HostView<Vm>[],
    createAlgorithm: () => Algorithm,
    groupSize: number,
    fanout: number,
  ) {
    this.groupOf = assignGroups(machines, new Map(), groupSize);
    this.leads = membersByGroup(this.groupOf).map((members) => new Manager(network, createAlgorithm(), members));
    this.fanout = Math.max(2, Math.min(fanout, this.leads.length));
    this.hierarchy = new Hierarchy(new Array(this.leads.length), this.fanout);
    this.processors = this.hierarchy.scopeCounts.map((count, level) =>
      Array.from({ length: count }, (_, scope) =>
        level === 0 ? this.leads[scope]!.processor : new Processor(network),
      ),
    );
  }

  round(): void {
    const stranded = this.leads.map((lead) => lead.round(lead.scope, countAwake(lead.scope)));
    this.hierarchy = new Hierarchy(this.leads.map(summarizeGroup), this.fanout);
    this.chargeSummaries();
    for (const [origin, departures] of stranded.entries()) this.escalate(origin, departures);
  }

  alarm(machine: HostView<Vm>): void {
    const origin = this.groupOf.get(machine)!;
    this.escalate(origin, this.leads[origin]!.relieve(machine, 1));
  }

  private chargeSummaries(): void {
    const { processors, fanout } = this;
    for (let level = 1; level < processors.length; level++) {
      for (const [scope, child] of processors[level - 1]!.entries()) {
        const sentSeconds = Math.max(child.busyUntilSeconds, this.network.engine.nowSeconds);
        processors[level]![Math.floor(scope / fanout)]!.work(sentSeconds, 1, 1);
      }
    }
  }

  private escalate(origin: number, departures: readonly Departure<Vm>[]): void {
    const askedSeconds = this.network.engine.nowSeconds;
    for (const departure of departures) {
      const { demand, memory, coreNeed } = departure.guest;
      const candidates = this.hierarchy.search(origin, [demand, memory, coreNeed]);
      // No one else may move it while the search goes on. Its host's next report frees it.
      departure.guest.movable = false;
      this.askNext({ departure, origin, candidates, askedSeconds, groupsAsked: 0 }, this.processors[0]![origin]!);
    }
  }

  private askNext(search: EscalatingRequest, sender: Processor): void {
    let next = search.candidates.next();
    if (!next.done && next.value.group === search.origin) next = search.candidates.next();
    if (next.done || search.groupsAsked++ === MAX_GROUPS_ASKED) return;
    const { group, level } = next.value;
    const { network } = this;
    const sentSeconds = Math.max(sender.busyUntilSeconds, network.engine.nowSeconds);
    network.engine.at(this.relay(search.origin, group, level, sentSeconds), () => {
      const lead = this.leads[group]!;
      const { guest, from } = search.departure;
      // A newer report from its host has overtaken the search.
      if (guest.movable || !from.guests.includes(guest)) return;
      if (!lead.admit(search.departure, search.askedSeconds)) return this.askNext(search, lead.processor);
      from.remove(guest);
      network.escalations++;
    });
  }

  /** Passes a request up to the scope that holds both groups and down again. Each on the way reads its summaries. */
  private relay(origin: number, group: number, topLevel: number, sentSeconds: number): number {
    const { processors, hierarchy, fanout } = this;
    let seconds = sentSeconds;
    for (let level = 1; level <= topLevel; level++) {
      seconds = processors[level]![hierarchy.scopeOf(origin, level)]!.work(seconds, 1, fanout);
    }
    for (let level = topLevel - 1; level >= 1; level--) {
      seconds = processors[level]![hierarchy.scopeOf(group, level)]!.work(seconds, 1, fanout);
    }
    return seconds;
  }
}
