// Solvers run millions of times on small problems, so their arrays are kept from call to call and only ever grow.

export type Floats = Float64Array<ArrayBuffer>;
export type Integers = Int32Array<ArrayBuffer>;

export const NO_FLOATS: Floats = new Float64Array(0);
export const NO_INTEGERS: Integers = new Int32Array(0);

const HEADROOM: number = 1.25;

/** The same array if it holds `length` values, and otherwise a longer copy. */
export function floatsFor(length: number, current: Floats): Floats {
  if (current.length >= length) return current;
  const longer = new Float64Array(Math.ceil(length * HEADROOM));
  longer.set(current);
  return longer;
}

export function integersFor(length: number, current: Integers): Integers {
  if (current.length >= length) return current;
  const longer = new Int32Array(Math.ceil(length * HEADROOM));
  longer.set(current);
  return longer;
}

/** Plain loops: on a handful of values they beat the built-in fill and set several times over. */
export function fill(values: Floats | Integers, count: number, value: number): void {
  for (let at = 0; at < count; at++) values[at] = value;
}

export function copy(from: Floats, to: Floats, count: number): void {
  for (let at = 0; at < count; at++) to[at] = from[at]!;
}

export function total(values: Floats, count: number): number {
  let result = 0;
  for (let at = 0; at < count; at++) result += values[at]!;
  return result;
}
