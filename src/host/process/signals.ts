export function signalAll(pids: readonly number[], signal: NodeJS.Signals): void {
  // A process outside our PID namespace is listed as 0, which kill takes to mean our own group.
  for (const pid of pids.filter((pid) => pid > 0)) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has gone by itself.
    }
  }
}
