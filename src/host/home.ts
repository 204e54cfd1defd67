import { chmodSync, constants, existsSync, mkdirSync, openSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { isAbsolute, join, resolve } from "node:path";

export const SYSTEM_HOME: string = "/var/lib/fairwarp";
const SOCKET_NAME = "fairwarp.sock";
const MAX_SOCKET_PATH_BYTES = 107;
const O_PATH = 0o10000000;

/** The state folder of one daemon, and where things lie in it. */
export class Home {
  readonly path: string;
  private descriptor: number | null = null;

  constructor(path: string) {
    this.path = resolve(path);
  }

  /** FAIRWARP_HOME, else the system-wide daemon's where one is set up, else the personal one. */
  static find(): Home {
    const system = new Home(SYSTEM_HOME);
    return Home.fromEnvironment() ?? (system.isShared ? system : Home.personal());
  }

  static fromEnvironment(): Home | null {
    return process.env.FAIRWARP_HOME ? new Home(process.env.FAIRWARP_HOME) : null;
  }

  /** One for each host, because lab homes are often shared over NFS. */
  static personal(): Home {
    const stateHome = process.env.XDG_STATE_HOME ?? "";
    return new Home(join(isAbsolute(stateHome) ? stateHome : join(homedir(), ".local/state"), "fairwarp", hostname()));
  }

  /** Left by a system-wide or cluster daemon, so that clients start no personal one in its place. */
  get sharedMarker(): string {
    return join(this.path, "shared");
  }

  get isShared(): boolean {
    return existsSync(this.sharedMarker);
  }

  get socket(): string {
    return join(this.path, SOCKET_NAME);
  }

  /** The socket by a path short enough to bind and connect to, however deep the home lies. */
  get socketAddress(): string {
    if (Buffer.byteLength(this.socket) <= MAX_SOCKET_PATH_BYTES) return this.socket;
    this.descriptor ??= openSync(this.path, O_PATH | constants.O_DIRECTORY);
    return `/proc/self/fd/${this.descriptor}/${SOCKET_NAME}`;
  }

  get database(): string {
    return join(this.path, "fairwarp.db");
  }

  get lock(): string {
    return join(this.path, "daemon.lock");
  }

  get config(): string {
    return join(this.path, "config.yaml");
  }

  /** Where a daemon that was started by `run` or `submit` writes its own log. */
  get daemonLog(): string {
    return join(this.path, "daemon.log");
  }

  get runs(): string {
    return join(this.path, "runs");
  }

  get logs(): string {
    return join(this.path, "logs");
  }

  /** The sockets of jobs' streams. They lie outside the runs' folders, as a client may still be reading after a run. */
  get streams(): string {
    return join(this.path, "streams");
  }

  /** Makes the folders of runs, logs and streams where they are missing, as they may be after somebody has tidied up. */
  makeFolders(multiUser: boolean): void {
    for (const folder of [this.runs, this.logs, this.streams]) if (!existsSync(folder)) mkdirSync(folder, 0o700);
    // Other users must reach their own run's folder and socket, but list and read nothing.
    if (multiUser) for (const folder of [this.runs, this.streams]) chmodSync(folder, 0o711);
  }

  runDirectory(jobId: string, attempt: number): string {
    return join(this.runs, `${jobId}.${attempt}`);
  }

  streamSocket(jobId: string, attempt: number): string {
    return join(this.streams, `${jobId}.${attempt}.sock`);
  }

  logDirectory(job: { id: string }): string {
    return join(this.logs, job.id);
  }
}
