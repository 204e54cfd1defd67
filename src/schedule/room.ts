// A machine's space as one vector, so that fitting, freeing and reserving are the same arithmetic for every resource.
import type { Shortage } from "./plan.js";
import type { BookedRoom, Gpu, Machine, Needs, PlacedJob } from "./snapshot.js";

/** Slots, cores and memory, then memory and seats for each GPU. A negative amount means it is overcommitted. */
export type Room = number[];

export const SLOTS = 0;
export const CORES = 1;
export const MEMORY = 2;
export const FIRST_GPU = 3;

/** A sharer takes one of a GPU's seats, and an exclusive job or a reservation takes them all. */
export const ALL_SEATS = 2 ** 20;

/** "The whole card" leaves a margin, or a desktop session would keep exclusive jobs off a workstation for ever. */
const WHOLE_CARD_FRACTION = 0.9;

export function gpuMemoryAt(gpu: number): number {
  return FIRST_GPU + 2 * gpu;
}

export function gpuSeatsAt(gpu: number): number {
  return FIRST_GPU + 2 * gpu + 1;
}

/** A job's needs as they apply to one machine, before its GPUs are chosen. */
export interface Ask {
  slots: number;
  cores: number;
  memoryBytes: number;
  gpus: number;
  seats: number;
  /** What it would take on each of the machine's GPUs: Infinity on those that it may not use. */
  gpuBytes: number[];
}

export function emptyRoom(machine: Machine): Room {
  const room = [0, 0, 0];
  for (const _ of machine.gpus) room.push(0, 0);
  return room;
}

/** Everything the machine has, less what processes outside the queue hold. */
export function capacityOf(machine: Machine): Room {
  const room = [machine.slots, machine.cores, machine.memoryBytes - (machine.outsideMemoryBytes ?? 0)];
  for (const gpu of machine.gpus) room.push(Math.max(0, gpu.memoryBytes - gpu.outsideMemoryBytes), ALL_SEATS);
  return room;
}

export function takesWholeMachine(needs: Needs): boolean {
  return needs.exclusive && needs.gpus === 0;
}

function wholeCardBytes(gpu: Gpu): number {
  return Math.floor(gpu.memoryBytes * WHOLE_CARD_FRACTION);
}

function bytesOn(gpu: Gpu, needs: Needs): number {
  // A card in the driver's exclusive mode stays taken while its job is suspended. Memory behaves so and a seat does
  // not, so the job is charged all the card's memory.
  if (gpu.exclusiveMode) return Math.max(wholeCardBytes(gpu), needs.gpuMemoryBytes);
  return needs.exclusive && needs.gpus > 0 && needs.gpuMemoryBytes === 0 ? wholeCardBytes(gpu) : needs.gpuMemoryBytes;
}

function acceptsModel(needs: Needs, gpu: Gpu): boolean {
  return !needs.gpuModels?.length || needs.gpuModels.includes(gpu.model);
}

export function reservedSlots(reservation: BookedRoom, machine: Machine): number {
  const proportional = Math.floor((machine.slots * reservation.cores) / machine.cores);
  return Math.min(machine.slots, Math.max(1, reservation.gpuUuids.length, proportional));
}

function slotsFor(needs: Needs, machine: Machine, reservation: BookedRoom | undefined): number {
  if (!takesWholeMachine(needs)) return 1;
  return Math.max(1, reservation ? reservedSlots(reservation, machine) : machine.slots);
}

/** A job in a reservation that has GPUs is confined to those. */
export function askOf(needs: Needs, machine: Machine, reservation?: BookedRoom): Ask {
  const allows = (gpu: Gpu): boolean =>
    acceptsModel(needs, gpu) && (!reservation?.gpuUuids.length || reservation.gpuUuids.includes(gpu.uuid));
  return {
    slots: slotsFor(needs, machine, reservation),
    cores: needs.cores,
    memoryBytes: needs.memoryBytes,
    gpus: needs.gpus,
    seats: needs.exclusive && needs.gpus > 0 ? ALL_SEATS : 1,
    gpuBytes: machine.gpus.map((gpu) => (allows(gpu) ? bytesOn(gpu, needs) : Infinity)),
  };
}

/** The same for a job that already has its GPUs, which count even if it asked for none, once it uses them. */
export function askOfPlaced(job: PlacedJob, machine: Machine, reservation?: BookedRoom): Ask {
  const held = job.needs.gpuOptional ? [] : job.gpuUuids;
  const gpuBytes = machine.gpus.map((gpu) => (held.includes(gpu.uuid) ? bytesOn(gpu, job.needs) : Infinity));
  return Object.assign(askOf(job.needs, machine, reservation), {
    gpus: gpuBytes.filter(Number.isFinite).length,
    gpuBytes,
  });
}

export function withoutMemory(ask: Ask): Ask {
  return { ...ask, memoryBytes: 0, gpuBytes: ask.gpuBytes.map((bytes) => (bytes === Infinity ? bytes : 0)) };
}

export function demandOf(ask: Ask, gpus: readonly number[]): Room {
  const demand = [ask.slots, ask.cores, ask.memoryBytes];
  for (let gpu = 0; gpu < ask.gpuBytes.length; gpu++) {
    if (gpus.includes(gpu)) demand.push(ask.gpuBytes[gpu]!, ask.seats);
    else demand.push(0, 0);
  }
  return demand;
}

export function allowedGpus(ask: Ask): number[] {
  return [...ask.gpuBytes.keys()].filter((gpu) => ask.gpuBytes[gpu] !== Infinity);
}

export function reservedRoom(reservation: BookedRoom, machine: Machine): Room {
  const room = [reservedSlots(reservation, machine), reservation.cores, reservation.memoryBytes];
  for (const gpu of machine.gpus) {
    const bytes = Math.max(0, Math.min(wholeCardBytes(gpu), gpu.memoryBytes - gpu.outsideMemoryBytes));
    if (reservation.gpuUuids.includes(gpu.uuid)) room.push(bytes, ALL_SEATS);
    else room.push(0, 0);
  }
  return room;
}

/** Memory of either kind, which a frozen process keeps. */
export function isMemory(at: number): boolean {
  return at === MEMORY || (at >= FIRST_GPU && (at - FIRST_GPU) % 2 === 0);
}

export function addTo(room: Room, amounts: Room, times: number = 1): void {
  for (let at = 0; at < room.length; at++) room[at]! += times * amounts[at]!;
}

export function lesserOf(first: Room, second: Room): Room {
  return first.map((amount, at) => Math.min(amount, second[at]!));
}

/** Asking for none of something always succeeds, even where it is overcommitted. */
function isEnough(available: number, needed: number): boolean {
  return needed === 0 || needed <= available;
}

export function fitsGpu(ask: Ask, room: Room, gpu: number): boolean {
  const bytes = ask.gpuBytes[gpu]!;
  return bytes !== Infinity && isEnough(room[gpuMemoryAt(gpu)]!, bytes) && ask.seats <= room[gpuSeatsAt(gpu)]!;
}

export function fittingGpus(ask: Ask, room: Room): number[] {
  const gpus: number[] = [];
  for (let gpu = 0; gpu < ask.gpuBytes.length; gpu++) if (fitsGpu(ask, room, gpu)) gpus.push(gpu);
  return gpus;
}

/** Whether there is room, leaving GPUs aside. */
export function hasBasics(room: Room, slots: number, { cores, memoryBytes }: Ask | Needs): boolean {
  return slots <= room[SLOTS]! && isEnough(room[CORES]!, cores) && isEnough(room[MEMORY]!, memoryBytes);
}

export function fits(ask: Ask, room: Room): boolean {
  return hasBasics(room, ask.slots, ask) && (ask.gpus === 0 || fittingGpus(ask, room).length >= ask.gpus);
}

export function shortagesOf(ask: Ask, room: Room): Shortage[] {
  const shortages: Shortage[] = [];
  const check = (resource: Shortage["resource"], needed: number, available: number): void => {
    if (!isEnough(available, needed)) shortages.push({ resource, needed, available: Math.max(0, available) });
  };
  check("slots", ask.slots, room[SLOTS]!);
  check("cores", ask.cores, room[CORES]!);
  check("memory", ask.memoryBytes, room[MEMORY]!);
  if (ask.gpus === 0) return shortages;

  const fitting = fittingGpus(ask, room);
  if (fitting.length >= ask.gpus) return shortages;
  check("gpus", ask.gpus, fitting.length);
  const [roomiest] = allowedGpus(ask)
    .filter((gpu) => !fitting.includes(gpu) && ask.seats <= room[gpuSeatsAt(gpu)]!)
    .sort((first, second) => room[gpuMemoryAt(second)]! - room[gpuMemoryAt(first)]!);
  if (roomiest !== undefined) check("gpu-memory", ask.gpuBytes[roomiest]!, room[gpuMemoryAt(roomiest)]!);
  return shortages;
}
