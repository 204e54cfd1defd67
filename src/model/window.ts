/** The size of a terminal, in characters. */
export interface WindowSize {
  rows: number;
  columns: number;
}
