import { execFile } from "node:child_process";
import { existsSync, readdirSync, rmdirSync, rmSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { promisify } from "node:util";
import { type ProcessMove, sliceOf } from "../orders.js";
import { type CpuHierarchy, isWithin, recordOrigins } from "./holding.js";
import type { Journal, SliceRecord, SliceSetting } from "./journal.js";

const SYSTEMD = "org.freedesktop.systemd1";
const MANAGER = [SYSTEMD, "/org/freedesktop/systemd1", `${SYSTEMD}.Manager`];
const UNSET = 2 ** 64 - 1;
const MICROSECONDS_PER_PERCENT = 10_000;
const TIMEOUT_MS = 30_000;
/** Each change costs a process and some of systemd's time, so a small one waits and a tiny one is not made. */
const LARGE_CHANGE = 0.25;
const SMALL_CHANGE = 0.03;
const SMALL_CHANGE_GAP_MS = 2000;

async function run(program: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(program, args, { timeout: TIMEOUT_MS })).stdout.trim();
}

export function keyOf({ unit, property }: SliceSetting): string {
  return `${unit} ${property}`;
}

function dropInOf({ unit, property }: SliceSetting): string {
  return `/run/systemd/system.control/${unit}.d/50-${property}.conf`;
}

/** From the bus, which gives plain numbers where `systemctl show` gives words and spans of time. */
async function currentValueOf({ unit, property }: SliceSetting): Promise<number | null> {
  const path = `/org/freedesktop/systemd1/unit/${unit.replace("-", "_2d").replace(".", "_2e")}`;
  const name = property === "CPUQuota" ? "CPUQuotaPerSecUSec" : property;
  const answer = await run("busctl", "--system", "get-property", SYSTEMD, path, `${SYSTEMD}.Slice`, name);
  const value = Number(answer.split(" ")[1]);
  if (value >= UNSET) return null;
  return property === "CPUQuota" ? value / MICROSECONDS_PER_PERCENT : value;
}

async function setValue({ unit, property }: SliceSetting, value: number | null): Promise<void> {
  const text = value === null ? "" : property === "CPUQuota" ? `${value}%` : value || "idle";
  await run("systemctl", "set-property", "--runtime", unit, `${property}=${text}`);
}

/** Under systemd: sets the weights and quotas of users' slices, and brings into a slice what its user runs elsewhere. */
export class Slices {
  private readonly written: Map<string, { value: number; atMs: number }> = new Map();
  /** Whether each service denies devices or addresses through its cgroup, which a process would escape by leaving. */
  private readonly sandboxes: Map<string, boolean> = new Map();
  private hasRemovedDropIn: boolean = false;

  constructor(
    private readonly hierarchy: CpuHierarchy,
    private readonly journal: Journal,
  ) {}

  async set(setting: SliceSetting, wanted: number): Promise<void> {
    const { unit, property } = setting;
    const key = keyOf(setting);
    if (!this.journal.slices[key]) {
      const before = await currentValueOf(setting);
      this.journal.slices[key] = { unit, property, before, hadDropIn: existsSync(dropInOf(setting)) };
    }
    // The operator's own quota is never raised.
    const value = property === "CPUQuota" ? Math.min(wanted, this.journal.slices[key].before ?? wanted) : wanted;
    const last = this.written.get(key);
    const change = last ? Math.abs(Math.log(value / last.value)) : Number.POSITIVE_INFINITY;
    const hasWaited = performance.now() >= (last?.atMs ?? 0) + SMALL_CHANGE_GAP_MS;
    if (change < (hasWaited ? SMALL_CHANGE : LARGE_CHANGE)) return;
    if (!last) this.journal.save();
    this.written.set(key, { value, atMs: performance.now() });
    await setValue(setting, value);
  }

  /** `systemctl revert` would also remove the operator's own settings. */
  async restore(record: SliceRecord): Promise<void> {
    await setValue(record, record.before);
    if (!record.hadDropIn) {
      const folder = dirname(dropInOf(record));
      rmSync(dropInOf(record), { force: true });
      if (existsSync(folder) && readdirSync(folder).length === 0) rmdirSync(folder);
      this.hasRemovedDropIn = true;
    }
    this.written.delete(keyOf(record));
    delete this.journal.slices[keyOf(record)];
    this.journal.save();
  }

  /** Until it reloads, systemd warns that the files of these units have changed. */
  async finish(): Promise<void> {
    if (this.hasRemovedDropIn) await run("systemctl", "daemon-reload");
  }

  /** Cron and JupyterHub start a user's processes in their own service. Those go to a scope in the user's slice. */
  async take(uid: number, moves: readonly ProcessMove[]): Promise<void> {
    const { hierarchy, journal } = this;
    const users = join(hierarchy.own.mount, "user.slice");
    const unit = `fairwarp-login-${uid}.scope`;
    const path = join(users, sliceOf(uid), unit);
    const origins = new Map<number, string>();
    for (const move of moves) {
      const current = hierarchy.cgroupOf(move);
      if (current === null || isWithin(current, users) || !hierarchy.mayLeave(current, path)) continue;
      if (!(await this.isSandbox(current))) origins.set(move.pid, current);
    }
    if (origins.size === 0) return;
    const cgroup = { version: hierarchy.own.version, path };
    journal.holdings[uid] ??= { cgroup, isOurs: false, origins: {}, lastOrigin: null };
    recordOrigins(journal.holdings[uid], origins);
    journal.save();

    const call = (...method: string[]): Promise<string> => run("busctl", "--system", "call", ...MANAGER, ...method);
    for (const pid of [...origins.keys()].map(String)) {
      const properties = [
        ["PIDs", "au", "1", pid],
        ["Slice", "s", sliceOf(uid)],
        ["Description", "s", "Processes that Fairwarp governs with their user's login"],
        ["Delegate", "b", "true"],
        ["CollectMode", "s", "inactive-or-failed"],
      ];
      const start = (list: string[][]): Promise<string> =>
        call("StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", String(list.length), ...list.flat(), "0");
      const attach = (): Promise<string> => call("AttachProcessesToUnit", "ssau", unit, "", "1", pid);
      // From version 253 systemd stops a whole scope when one process runs out of memory. Older ones refuse the setting.
      const ways = [
        attach,
        () => start([...properties, ["OOMPolicy", "s", "continue"]]),
        () => start(properties),
        attach,
      ];
      // Every way fails for a process that has ended meanwhile, and nothing is lost by that.
      for (const way of ways)
        if (
          existsSync(`/proc/${pid}`) &&
          (await way().then(
            () => true,
            () => false,
          ))
        )
          break;
    }
  }

  private async isSandbox(cgroupPath: string): Promise<boolean> {
    const names = relative(this.hierarchy.own.mount, cgroupPath).split("/");
    const unit = names.find((name) => /\.(service|scope)$/.test(name));
    if (unit === undefined) return false;
    if (!this.sandboxes.has(unit)) {
      const settings = await run(
        "systemctl",
        "show",
        "--property=DevicePolicy,DeviceAllow,IPAddressDeny,Delegate",
        "--",
        unit,
      );
      // A delegated unit, such as Slurm's or Kubernetes', keeps cgroups of its own.
      this.sandboxes.set(unit, /^(DevicePolicy=(?!auto)|DeviceAllow=.|IPAddressDeny=.|Delegate=yes)/m.test(settings));
    }
    return this.sandboxes.get(unit)!;
  }
}
