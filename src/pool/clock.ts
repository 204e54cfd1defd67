/** All that a pool's roles know of time and chance, so that a simulation can replay them from a seed. */
export interface PoolClock {
  wallMs(): number;
  /** It never jumps, and means nothing on another machine. */
  uptimeMs(): number;
  /** Returns a function that calls the action off. */
  after(delayMs: number, action: () => void): () => void;
  /** From 0 up to 1. */
  random(): number;
}

export const SYSTEM_CLOCK: PoolClock = {
  wallMs: () => Date.now(),
  uptimeMs: () => performance.now(),
  after(delayMs, action): () => void {
    const timer = setTimeout(action, delayMs);
    return () => clearTimeout(timer);
  },
  random: () => Math.random(),
};

export function sleep(clock: PoolClock, delayMs: number): Promise<void> {
  return new Promise((resolve) => void clock.after(delayMs, resolve));
}

/** Waits for the work to succeed or fail, but no longer than this. */
export function waitAtMost(clock: PoolClock, limitMs: number, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const callOff = clock.after(limitMs, resolve);
    const finish = (): void => {
      callOff();
      resolve();
    };
    work.then(finish, finish);
  });
}
