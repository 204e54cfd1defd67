/** The size of a terminal, in characters. */
export interface WindowSize {
  rows: number;
  columns: number;
}

export const USUAL_WINDOW: WindowSize = { rows: 24, columns: 80 };
