import { Random } from "../../model/random.js";
import { sumOf } from "../../model/statistics.js";
import { Engine } from "../../sim/engine.js";
import { type Drawn, PROMISED_FRACTION, WORKLOAD_KINDS } from "../random-mix.js";

const HOST_TYPES = [
  { cores: 4, gpus: 1 },
  { cores: 8, gpus: 1 },
  { cores: 16, gpus: 1 },
  { cores: 32, gpus: 2 },
] as const;

export interface FleetSettings {
  hosts: number;
  /** The mean number of workloads for each GPU at any moment. */
  load: number;
  lifetimeSeconds: number;
  durationSeconds: number;
  seed: number;
}

/** A workload as a scenario file would give it. */
export interface Arrival extends Drawn {
  name: string;
  weight: number;
  device: number | undefined;
  start: number;
  stop: number;
}

export interface FleetHost {
  cores: number;
  gpus: number;
  /** All that it runs at any time. */
  workloads: Arrival[];
  running: Set<Arrival>;
}

function leastBusyDevice({ gpus, running }: FleetHost): number {
  const counts = new Array<number>(gpus).fill(0);
  for (const { device } of running) if (device !== undefined) counts[device]!++;
  return counts.indexOf(Math.min(...counts));
}

function canPromise({ cores, running }: FleetHost, arrival: Arrival): boolean {
  const all = [...running, arrival];
  const cpu = sumOf(all, ({ targetRate = 0, cpu }) => targetRate * cpu) / cores;
  const gpu = sumOf(all, ({ targetRate = 0, gpu, device }) => (device === arrival.device ? targetRate * gpu : 0));
  return Math.max(cpu, gpu) <= PROMISED_FRACTION;
}

/**
 * Workloads arrive at random and stay for a random time. Each goes to the less crowded of two hosts, and keeps its
 * target only if that host can promise it. None of this depends on the policy, so all policies get the same work.
 */
export function placeArrivals(
  settings: FleetSettings,
  afterEvent?: (hosts: readonly FleetHost[]) => void,
): FleetHost[] {
  const { load, lifetimeSeconds, durationSeconds } = settings;
  const random = new Random(settings.seed);
  const kinds = Object.entries(WORKLOAD_KINDS);
  const hosts = Array.from({ length: settings.hosts }, (_, id): FleetHost => {
    return { ...HOST_TYPES[id % HOST_TYPES.length]!, workloads: [], running: new Set() };
  });
  const engine = new Engine(0, afterEvent && (() => afterEvent(hosts)));
  const crowding = ({ running, gpus }: FleetHost): number => running.size / gpus;

  const arrive = (): void => {
    const [first, second] = [random.pick(hosts), random.pick(hosts)];
    const host = crowding(second) < crowding(first) ? second : first;
    const [kind, draw] = random.pick(kinds);
    const drawn = draw(random, host.cores);
    const arrival: Arrival = {
      ...drawn,
      name: `${kind}-${host.workloads.length + 1}`,
      weight: random.pick([1, 1, 1, 2]),
      device: drawn.gpu > 0 ? leastBusyDevice(host) : undefined,
      start: engine.nowSeconds,
      stop: engine.nowSeconds + 1 + random.exponential(lifetimeSeconds - 1),
    };
    if (!canPromise(host, arrival)) arrival.targetRate = undefined;
    host.workloads.push(arrival);
    host.running.add(arrival);
    engine.at(arrival.stop, () => host.running.delete(arrival));
  };

  const meanCount = load * sumOf(hosts, ({ gpus }) => gpus);
  const awaitNext = (): void => {
    const atSeconds = engine.nowSeconds + random.exponential(lifetimeSeconds / meanCount);
    if (atSeconds >= durationSeconds) return;
    engine.at(atSeconds, () => {
      arrive();
      awaitNext();
    });
  };
  // The fleet starts as full as it will stay.
  for (let count = 0; count < meanCount; count++) engine.at(0, arrive);
  awaitNext();
  engine.run(durationSeconds);
  return hosts;
}
