import { loadAddon } from "../addon.js";

/** The first message on a connection, and the timer that goes with it. */
export interface Greeting {
  text: string;
  heartbeat: number;
}

interface SpawnedSupervisor {
  pid: number;
  connection: number;
  /** Descriptors of stdin, stdout and stderr if the job is attached, and otherwise none. */
  streams: number[];
}

/** native/addon/supervisors.cc */
interface SupervisorExports {
  spawnSupervisor(
    program: string,
    runDirectory: string,
    launch: Buffer,
    attached: boolean,
    greeting: Greeting,
  ): SpawnedSupervisor;
  /** The connection's descriptor, or null if the supervisor has gone. */
  connectSupervisor(runDirectory: string, greeting: Greeting): number | null;
  /** Returns false while the process has yet to exit. */
  reapSupervisor(pid: number): boolean;
  createHeartbeat(): number;
  windHeartbeat(heartbeat: number, seconds: number): void;
  groupMembers(session: number, group: number): number[];
  descendants(pid: number): number[];
}

export function nativeSupervisors(): SupervisorExports {
  return loadAddon<SupervisorExports>();
}
