import { USUAL_WINDOW, type WindowSize } from "../../model/window.js";

/** The output stream that shows the user's window, if either does. */
export function ownWindow(): NodeJS.WriteStream | undefined {
  return [process.stdout, process.stderr].find(({ isTTY }) => isTTY);
}

export function ownWindowSize(): WindowSize {
  const { rows, columns } = ownWindow() ?? USUAL_WINDOW;
  return rows > 0 && columns > 0 ? { rows, columns } : USUAL_WINDOW;
}
