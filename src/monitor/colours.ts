import { COLOUR_COUNT } from "../model/sample.js";

/** Hands out the least used colour, in rotation, so that things seen together differ for as long as colours last. */
export class Colours {
  private readonly taken: Map<string, number>;
  private next: number = 0;

  constructor(taken: Iterable<readonly [string, number]> = []) {
    this.taken = new Map(taken);
  }

  of(key: string): number {
    return this.taken.get(key) ?? this.assign(key);
  }

  has(key: string): boolean {
    return this.taken.has(key);
  }

  release(key: string): void {
    this.taken.delete(key);
  }

  entries(): Array<[string, number]> {
    return [...this.taken];
  }

  private assign(key: string): number {
    const uses = new Array<number>(COLOUR_COUNT).fill(0);
    for (const colour of this.taken.values()) uses[colour]!++;
    const fewest = Math.min(...uses);
    const ahead = uses.indexOf(fewest, this.next);
    const colour = ahead >= 0 ? ahead : uses.indexOf(fewest);
    this.next = colour + 1;
    this.taken.set(key, colour);
    return colour;
  }
}
