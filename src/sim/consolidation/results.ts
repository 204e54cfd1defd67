import { HOUR_SECONDS } from "../../model/units.js";
import type { FleetTotals } from "./meter.js";

/** What a stretch of the run cost. All but the energy and the counts are fractions. */
export interface Figures {
  energyKwh: number;
  migrations: number;
  /** The share of the hosts' running time in which they could not serve all demand. */
  slatah: number;
  /** The share of all demand that was lost to migrations. */
  pdm: number;
  /** slatah × pdm. */
  slav: number;
  /** The share of all demand that was not served, for any reason. */
  unmetDemand: number;
  /** Demand over the capacity of the hosts that were on. */
  utilization: number;
  activeHosts: number;
  hostShutdowns: number;
  messages: number;
}

export interface Period extends Figures {
  startSeconds: number;
}

/** The counters at one moment. */
export interface Counters extends FleetTotals {
  seconds: number;
  migrations: number;
  messages: number;
}

export function figuresBetween(start: Counters, end: Counters): Figures {
  const gain = (key: keyof Counters): number => end[key] - start[key];
  const ratio = (part: keyof Counters, whole: keyof Counters): number =>
    gain(whole) > 0 ? gain(part) / gain(whole) : 0;
  const slatah = ratio("violatingSeconds", "activeSeconds");
  const pdm = ratio("migrationLossWork", "demandedWork");
  return {
    energyKwh: gain("joules") / (1000 * HOUR_SECONDS),
    migrations: gain("migrations"),
    slatah,
    pdm,
    slav: slatah * pdm,
    unmetDemand: ratio("unmetWork", "demandedWork"),
    utilization: ratio("demandedWork", "capacityWork"),
    activeHosts: ratio("activeSeconds", "seconds"),
    hostShutdowns: gain("shutdowns"),
    messages: gain("messages"),
  };
}
