export interface Figure {
  name: string;
  value: number;
  unit: string;
  /** The target, where there is one. */
  atMost?: number;
  atLeast?: number;
}

/** What each *.bench.ts file exports as `benchmark`. */
export interface Benchmark {
  about: string;
  /** Names the public data that it needs, if any. It then runs only when given the data's path. */
  data?: string;
  run(record: (figure: Figure) => void, paths: string[]): void | Promise<void>;
}
