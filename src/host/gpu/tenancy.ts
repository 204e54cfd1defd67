import type { GpuWait } from "../../model/gpu.js";
import type { GpuClaim } from "../hooks.js";

export interface Card {
  index: number;
  /** The driver allows one process at a time, and fails the next one that makes a context. */
  exclusiveMode: boolean;
  hasOutsideContext: boolean;
}

/** A running job. GPUs go by index. */
export interface GpuTenant {
  id: string;
  claim: GpuClaim;
  frozen: boolean;
  givenGpus: readonly number[];
  /** Those on which the driver lists one of its processes. */
  occupiedGpus: readonly number[];
  /** Those that it has tried to use while it was barred from them. */
  askedGpus: readonly number[];
}

/**
 * Says which jobs must keep off which GPUs. The queue cannot do this alone, since a job with no GPU flags is shown a
 * card without holding it, and may start CUDA after that card has been given to another job.
 */
export class Tenancy {
  /** The job that has each card in exclusive mode. It keeps the card until it ends. */
  private readonly occupants = new Map<number, string>();

  /** For each job, the GPUs that it may not use now. `tenants` are in the order in which they started. */
  bars(cards: readonly Card[], tenants: readonly GpuTenant[]): Map<string, GpuWait[]> {
    const bars = new Map(tenants.map(({ id }): [string, GpuWait[]] => [id, []]));
    for (const card of cards) {
      const keepers = card.exclusiveMode ? this.occupantOf(card, tenants) : exclusiveHolders(card, tenants);
      if (!card.exclusiveMode && keepers.length === 0) continue;
      for (const tenant of tenants) {
        if (!keepers.includes(tenant)) bars.get(tenant.id)!.push({ gpu: card.index, heldBy: keepers[0]?.id ?? null });
      }
    }
    return bars;
  }

  /** One job or none. */
  private occupantOf({ index, hasOutsideContext }: Card, tenants: readonly GpuTenant[]): GpuTenant[] {
    const newcomers = hasOutsideContext ? [] : tenants.filter(({ frozen }) => !frozen);
    const occupant =
      tenants.find(({ occupiedGpus }) => occupiedGpus.includes(index)) ??
      tenants.find(({ id }) => id === this.occupants.get(index)) ??
      newcomers.find(({ claim, givenGpus }) => claim !== "optional" && givenGpus.includes(index)) ??
      newcomers.find(({ askedGpus }) => askedGpus.includes(index));
    if (occupant) this.occupants.set(index, occupant.id);
    else this.occupants.delete(index);
    return occupant ? [occupant] : [];
  }
}

/** A frozen job bars nobody: it may have been suspended so that another could have its card. */
function exclusiveHolders({ index }: Card, tenants: readonly GpuTenant[]): GpuTenant[] {
  return tenants.filter(
    ({ claim, frozen, givenGpus }) => claim === "exclusive" && !frozen && givenGpus.includes(index),
  );
}
