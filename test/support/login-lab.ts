import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { packagePath } from "../../src/host/install.js";
import type { Job } from "../../src/model/job.js";
import type { GpuDouble } from "../gpu-double/double.js";
import { cliForOtherUsers } from "./installed-copy.js";
import { finish, Lab, type LabOptions, processState, until } from "./lab.js";
import { findProgram } from "./tools.js";

export const USERS = ["first", "second", "third"] as const;
export type UserName = (typeof USERS)[number];
/** The first two users are in it, and the third is not. */
export const GROUP = "researchers";
export const SPIN = "while :; do :; done";
export const spinners = (count: number): string => `${`(${SPIN}) & `.repeat(count)}wait`;
/** Each in a session of its own, as in tmux's windows. A kernel with autogroups would share a single session fairly by itself. */
export const spinnersInSessions = (count: number): string => `${`setsid sh -c '${SPIN}' & `.repeat(count)}wait`;

export function cpuCgroupOf(pid: number): string {
  const lines = readFileSync(`/proc/${pid}/cgroup`, "latin1");
  return (/^\d+:(?:[^:]*,)?cpu(?:,[^:]*)?:(.*)$/m.exec(lines) ?? /^0::(.*)$/m.exec(lines))![1]!;
}

function pidsOf(uid: number): number[] {
  const isTheirs = (name: string): boolean => statSync(`/proc/${name}`, { throwIfNoEntry: false })?.uid === uid;
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name) && isTheirs(name) && processState(Number(name)))
    .map(Number);
}

/** Uids that no account and no process has. */
function unusedUids(count: number): number[] {
  for (;;) {
    const lowest = 20_000 + Math.floor(Math.random() * 4000) * 10;
    const uids = Array.from({ length: count }, (_, at) => lowest + at);
    const accounts = execFileSync("sh", ["-c", `getent passwd ${uids.join(" ")} || :`], { encoding: "utf8" });
    if (accounts === "" && uids.every((uid) => pidsOf(uid).length === 0)) return uids;
  }
}

/**
 * A lab with throwaway users, who log in through a real sshd on loopback. The accounts, /etc/profile.d and /run are
 * private to a mount namespace, so the machine's own are not changed. It needs root.
 */
export class LoginLab extends Lab {
  readonly uids = Object.fromEntries(unusedUids(USERS.length).map((uid, at) => [USERS[at], uid])) as Record<
    UserName,
    number
  >;
  private readonly command: string = cliForOtherUsers(this.root);
  /** Where the users can read the checkout, or a copy of it. */
  readonly package: string = join(this.command, "../../");
  private readonly children: ChildProcess[] = [];
  private namespace!: ChildProcess;
  private sshPort: number = 0;

  static async start(): Promise<LoginLab> {
    const lab = new LoginLab();
    await lab.makeAccounts();
    return lab;
  }

  homeOf(user: UserName): string {
    return join(this.root, user);
  }

  /** Runs a program where the accounts exist, as root or as one of the users. */
  inside(command: string[], { uid, gid, cwd = this.work, input = "", ...options }: LabOptions = {}): ChildProcess {
    const identity = uid === undefined ? [] : [`--setuid=${uid}`, `--setgid=${gid ?? uid}`];
    const entering = [`--target=${this.namespace.pid}`, "--mount", ...identity, "env", `--chdir=${cwd}`];
    const child = spawn("nsenter", [...entering, ...command], options);
    child.stdin?.on("error", () => {}).end(input);
    this.children.push(child);
    return child;
  }

  override spawn(args: string[], { env, cli: _cli, ...options }: LabOptions = {}): ChildProcess {
    const variables = { ...process.env, FAIRWARP_HOME: this.home, ...env };
    return this.inside([process.execPath, this.command, ...args], { ...options, env: variables });
  }

  as(user: UserName, env: NodeJS.ProcessEnv = {}): LabOptions {
    return { uid: this.uids[user], cwd: this.homeOf(user), env: { HOME: this.homeOf(user), ...env } };
  }

  async startSshd(): Promise<void> {
    const file = (name: string): string => join(this.root, name);
    for (const key of ["host-key", "user-key"])
      execFileSync("ssh-keygen", ["-qt", "ed25519", "-N", "", "-f", file(key)]);
    const probe = createServer().listen(0, "127.0.0.1");
    await once(probe, "listening");
    this.sshPort = (probe.address() as AddressInfo).port;
    await once(probe.close(), "close");
    const settings = {
      ListenAddress: `127.0.0.1:${this.sshPort}`,
      HostKey: file("host-key"),
      AuthorizedKeysFile: file("user-key.pub"),
      AllowUsers: USERS.join(" "),
      PidFile: "none",
      UsePAM: "no",
      StrictModes: "no",
      PasswordAuthentication: "no",
    };
    writeFileSync(
      file("sshd_config"),
      Object.entries(settings)
        .map((pair) => `${pair.join(" ")}\n`)
        .join(""),
    );
    writeFileSync(file("known_hosts"), `[127.0.0.1]:${this.sshPort} ${readFileSync(file("host-key.pub"))}`);
    const sshd = this.inside([findProgram("sshd")!, "-De", "-f", file("sshd_config")]);
    let log = "";
    sshd.stderr!.on("data", (chunk) => (log += chunk));
    await until(() => log.includes("Server listening") || sshd.exitCode !== null);
    if (sshd.exitCode !== null) throw new Error(`sshd did not start: ${log}`);
  }

  /** Runs a shell line in a new ssh session. */
  ssh(user: UserName, line: string): ChildProcess {
    const options = [`UserKnownHostsFile=${this.root}/known_hosts`, "BatchMode=yes", "IdentitiesOnly=yes"];
    const flags = [
      "-F",
      "none",
      "-i",
      `${this.root}/user-key`,
      "-p",
      String(this.sshPort),
      ...options.map((each) => `-o${each}`),
    ];
    const child = spawn("ssh", [...flags, `${user}@127.0.0.1`, line]);
    this.children.push(child);
    return child;
  }

  /** Starts a shell line over ssh, and returns the pid of its shell. */
  async startOverSsh(user: UserName, line: string): Promise<number> {
    const child = this.ssh(user, `echo $$; ${line}`);
    const [output] = await Promise.race([once(child.stdout!, "data"), once(child, "close").then(() => [""])]);
    if (!output) throw new Error(`ssh failed: ${child.stderr!.read()}`);
    return Number.parseInt(String(output), 10);
  }

  async overSsh(user: UserName, line: string): Promise<string> {
    const child = this.ssh(user, line);
    child.stdin!.end();
    const { status, stdout, stderr } = await finish(child);
    if (status !== 0) throw new Error(`ssh exited with ${status}: ${stderr}`);
    return stdout.trim();
  }

  /** A shell line that runs one of the double's programs. The ledger lists it under the label. */
  onDouble(double: GpuDouble, label: string, command: string[]): string {
    const variables = Object.entries({ ...double.environment, GPU_DOUBLE_LABEL: label });
    return ["exec env", ...variables.map((pair) => pair.join("=")), ...command]
      .join(" ")
      .replaceAll(packagePath(""), this.package);
  }

  loginOf(user: UserName): Promise<Job> {
    const isIt = (job: Job): boolean => job.kind === "login" && job.user === user && job.state === "running";
    return until(async () => (await this.api.get<Job[]>("/jobs")).find(isIt));
  }

  pidsOf(user: UserName): number[] {
    return pidsOf(this.uids[user]);
  }

  /** Every process with one of these uids was started through this lab. */
  async endProcessesOf(...users: UserName[]): Promise<void> {
    await until(() => {
      const pids = users.flatMap((user) => this.pidsOf(user));
      for (const pid of pids) {
        try {
          process.kill(pid, "SIGKILL");
        } catch {
          // It has ended by itself.
        }
      }
      return pids.length === 0;
    });
  }

  override async close(): Promise<void> {
    try {
      await this.stop();
      await until(() => !existsSync(join(this.home, "logins/journal.json")));
    } finally {
      await this.endUsers();
      execFileSync("rm", ["-rf", this.root]);
    }
  }

  /** Ends their processes, and the namespace in which they exist. */
  async endUsers(): Promise<void> {
    await this.endProcessesOf(...USERS);
    for (const child of [...this.children, this.namespace]) child.kill("SIGKILL");
  }

  /** What is mounted after this is not seen by the daemon or the users. */
  async makeAccounts(): Promise<void> {
    const system = (file: string): string => `${execFileSync("awk", ["-F:", "$3 < 1000 || $3 == 65534", file])}`;
    const accounts = USERS.map(
      (user) => `${user}:*:${this.uids[user]}:${this.uids[user]}::${this.homeOf(user)}:/bin/sh\n`,
    );
    const groups = USERS.map((user) => `${user}:x:${this.uids[user]}:\n`);
    writeFileSync(
      join(this.root, "passwd"),
      `${system("/etc/passwd")}sshd:*:999:65534::/run/sshd:/bin/false\n${accounts.join("")}`,
    );
    writeFileSync(
      join(this.root, "group"),
      `${system("/etc/group")}${groups.join("")}${GROUP}:x:${this.uids.third + 1}:first,second\n`,
    );
    for (const user of USERS) {
      mkdirSync(this.homeOf(user));
      chownSync(this.homeOf(user), this.uids[user], this.uids[user]);
    }
    const setUp = `mount --bind passwd /etc/passwd; mount --bind group /etc/group
      for folder in /etc/profile.d /run; do mount -t tmpfs -o mode=755 tmpfs $folder; done; mkdir /run/sshd
      # crun refuses to run where both versions of cgroups are mounted.
      if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
      echo ready; exec cat`;
    this.namespace = spawn("unshare", ["--mount", "--propagation=private", "sh", "-ec", setUp], { cwd: this.root });
    const [ready] = await Promise.race([
      once(this.namespace.stdout!, "data"),
      once(this.namespace, "close").then(() => [""]),
    ]);
    if (!ready) throw new Error(`No mount namespace could be made: ${this.namespace.stderr!.read()}`);
  }
}
