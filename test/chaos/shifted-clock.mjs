// Preloaded into a daemon, this moves its wall clock by the milliseconds in a file. Timers run on, as in a real jump.
import { readFileSync } from "node:fs";

const readShiftMs = () => Number(readFileSync(process.env.CLOCK_SHIFT_FILE, "utf8"));
let shiftMs = readShiftMs();
setInterval(() => {
  shiftMs = readShiftMs();
}, 50).unref();

const RealDate = Date;
globalThis.Date = class extends RealDate {
  constructor(...parts) {
    super(...(parts.length > 0 ? parts : [Date.now()]));
  }

  static now() {
    return RealDate.now() + shiftMs;
  }
};
