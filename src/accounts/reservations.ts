import { InputError, NotFoundError } from "../model/errors.js";
import type { Reservation, ReservationRequest } from "../model/lab.js";
import { quoted } from "../model/text.js";
import { type Booking, bookReservation } from "../schedule/booking.js";
import { describeConflict } from "../schedule/explain.js";
import type { QueueSnapshot } from "../schedule/snapshot.js";
import { commitDurably, type Database } from "../store/database.js";
import { Documents } from "../store/documents.js";
import type { Ledger } from "./ledger.js";

const MAX_RESERVATIONS = 1000;

function secondsOf(time: string): number {
  return Date.parse(time) / 1000;
}

/** `id` is given where the reservation has been booked on another machine already. */
export type OwnedRequest = ReservationRequest & { user: string; id?: string };

export function isInForce({ startAt, endAt }: Reservation, nowMs: number): boolean {
  return Date.parse(startAt) <= nowMs && nowMs < Date.parse(endAt);
}

/** Where the planner would put the reservation. It books nothing. */
export function tryBooking(id: string, request: ReservationRequest, snapshot: QueueSnapshot, nowMs: number): Booking {
  const { node = null, cores = 0, memoryBytes = 0, gpus = 0 } = request;
  const [startSeconds, endSeconds] = [Math.max(secondsOf(request.startAt), nowMs / 1000), secondsOf(request.endAt)];
  const wish = { id, machine: node, startSeconds, endSeconds, cores, memoryBytes, gpus };
  return bookReservation(wish, snapshot, nowMs / 1000);
}

/** The reservations that have not yet ended. */
export class Reservations {
  private readonly store: Documents<Reservation>;
  private readonly properties: Documents<number>;
  private readonly booked: Map<string, Reservation>;
  /** Those on a pool's other machines, each of which keeps its own. */
  elsewhere: Reservation[] = [];

  constructor(
    private readonly database: Database,
    private readonly idPrefix: string,
  ) {
    this.store = new Documents(database, "reservations");
    this.properties = new Documents(database, "properties");
    this.booked = this.store.all();
  }

  get all(): Reservation[] {
    const elsewhere = this.elsewhere.filter(({ endAt }) => Date.parse(endAt) > Date.now());
    return [...this.here, ...elsewhere].sort((a, b) => a.startAt.localeCompare(b.startAt));
  }

  get here(): Reservation[] {
    return [...this.booked.values()];
  }

  get(id: string): Reservation | undefined {
    return this.booked.get(id);
  }

  find(idOrName: string): Reservation {
    const found = this.all.find(({ id, name }) => id === idOrName.toLowerCase() || name === idOrName);
    if (!found)
      throw new NotFoundError(`There is no reservation ${quoted(idOrName)}. \`fairwarp reserve list\` lists them.`);
    return found;
  }

  /** The warning names running jobs that cannot be preempted, and may still be in the way at the start. */
  book(request: OwnedRequest, snapshot: QueueSnapshot, nowMs: number): Reservation & { warning: string | null } {
    const { name = null, user } = request;
    if (this.booked.size >= MAX_RESERVATIONS)
      throw new InputError(`There can be at most ${MAX_RESERVATIONS} reservations.`);
    if (name !== null && this.all.some((other) => other.name === name && other.id !== request.id)) {
      throw new InputError(`There is already a reservation called ${quoted(name)}. Choose another name.`);
    }

    const number = this.properties.get("nextReservationNumber") ?? 1;
    const id = request.id ?? `${this.idPrefix}-r${number}`;
    const { reservation: booking, conflict } = tryBooking(id, request, snapshot, nowMs);
    const { startSeconds, endSeconds, cores, memoryBytes } = booking;
    const [startAt, endAt] = [new Date(startSeconds * 1000).toISOString(), new Date(endSeconds * 1000).toISOString()];
    const reservation = {
      id,
      name,
      user,
      node: booking.machine,
      startAt,
      endAt,
      cores,
      memoryBytes,
      gpuUuids: [...booking.gpuUuids],
    };
    commitDurably(this.database, () => {
      this.properties.set("nextReservationNumber", number + 1);
      for (const stored of this.store.all().keys()) if (!this.booked.has(stored)) this.store.delete(stored);
      this.store.set(id, reservation);
    });
    this.booked.set(id, reservation);
    return { ...reservation, warning: conflict && describeConflict(conflict) };
  }

  remove(id: string): void {
    this.store.delete(id);
    this.booked.delete(id);
  }

  /** Their rows stay until the next booking, so that a pass over the queue never has to write. */
  forgetEnded(nowMs: number): void {
    for (const { id, endAt } of this.booked.values()) if (Date.parse(endAt) <= nowMs) this.booked.delete(id);
  }

  charge(ledger: Ledger, elapsedSeconds: number, nowMs: number): void {
    for (const reservation of this.booked.values()) {
      if (!isInForce(reservation, nowMs)) continue;
      const { user, cores, gpuUuids, memoryBytes } = reservation;
      ledger.charge(user, {
        reservedCpuSeconds: cores * elapsedSeconds,
        reservedGpuSeconds: gpuUuids.length * elapsedSeconds,
        // Its cores are only a floor, which others may use, but its GPUs and memory are kept from them.
        keptGpuSeconds: gpuUuids.length * elapsedSeconds,
        heldMemoryByteSeconds: memoryBytes * elapsedSeconds,
      });
    }
  }

  forPlanner(): QueueSnapshot["reservations"] {
    return this.all.map(({ id, node, startAt, endAt, cores, memoryBytes, gpuUuids }) => ({
      id,
      machine: node,
      startSeconds: secondsOf(startAt),
      endSeconds: secondsOf(endAt),
      cores,
      memoryBytes,
      gpuUuids,
    }));
  }
}
