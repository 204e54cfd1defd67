/** Items in the order of a comparison under which no two are equal. */
export class SortedList<T> {
  private readonly list: T[] = [];

  constructor(private readonly compare: (first: T, second: T) => number) {}

  get items(): readonly T[] {
    return this.list;
  }

  add(item: T): void {
    this.list.splice(this.placeOf(item), 0, item);
  }

  /** Returns whether the item was there. */
  delete(item: T): boolean {
    const at = this.placeOf(item);
    if (this.list[at] !== item) return false;
    this.list.splice(at, 1);
    return true;
  }

  private placeOf(item: T): number {
    let [low, high] = [0, this.list.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.compare(this.list[middle]!, item) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
