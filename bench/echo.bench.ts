// npm run bench -- echo [cgroup|signals|pool]
import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { Job } from "../src/model/job.js";
import { median, quantile } from "../src/model/statistics.js";
import { EtcdPool } from "../test/support/etcd.js";
import { cliForOtherUsers } from "../test/support/installed-copy.js";
import { Lab } from "../test/support/lab.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { chosen, type Mechanism, SYSTEM_PATH } from "./support/cpu-lab.js";
import { onTwoCores } from "./support/kernel-accounts.js";

const KEYS = 400;
const SETTLE_MS = 2000;
const TYPIST = fileURLToPath(new URL("support/typist.py", import.meta.url));
const BUSY = "for n in 1 2 3 4; do while :; do :; done & done; wait";
/** Accounts that every Debian has. */
const [TYPING_USER, ...OTHER_USERS]: number[] = [1, 2, 3];

/** Types into a bare bash and into `fairwarp shell` by turns. Bash echoes each key itself, so the job has to run. */
async function typeIn(lab: Lab, cli: string, flags: string[], title: string): Promise<Figure[]> {
  lab.write(".bash_profile", "PS1='ready>'\n");
  const asUser = ["setpriv", `--reuid=${TYPING_USER}`, `--regid=${TYPING_USER}`, "--clear-groups"];
  const shells = [
    [...asUser, "bash", "-l"],
    [...asUser, process.execPath, cli, "shell", ...flags],
  ];
  const env = { PATH: SYSTEM_PATH, HOME: lab.work, SHELL: "/bin/bash", TERM: "xterm", FAIRWARP_HOME: lab.home };
  const typing = promisify(execFile)("python3", [TYPIST, String(KEYS), JSON.stringify(shells)], { cwd: lab.work, env });
  const [bare, ours] = JSON.parse((await typing).stdout) as [number[], number[]];
  const beside = (fraction: number): string => `(bare: ${quantile(bare, fraction).toFixed(2)} ms)`;
  return [
    { name: `${title}, median ${beside(0.5)}`, value: median(ours) - median(bare), unit: "ms more", atMost: 5 },
    { name: `${title}, 99th percentile ${beside(0.99)}`, value: quantile(ours, 0.99), unit: "ms", atMost: 30 },
  ];
}

async function fillEveryCore(lab: Lab, cli: string, flags: string[]): Promise<void> {
  for (const uid of OTHER_USERS) {
    const job = await lab.ok(["submit", "--json", ...flags, "--", "sh", "-c", BUSY], { uid, gid: uid, cli });
    await lab.reaches((JSON.parse(job) as Job).id, "running");
  }
  await sleep(SETTLE_MS);
}

async function onOneMachine(mechanism: Mechanism): Promise<Figure[]> {
  const lab = new Lab();
  try {
    const cli = cliForOtherUsers(lab.root);
    await lab.serve(["--multi-user", "--cpu-control", mechanism], { cli });
    const idle = await typeIn(lab, cli, [], `${mechanism}, idle`);
    await fillEveryCore(lab, cli, []);
    return [...idle, ...(await typeIn(lab, cli, [], `${mechanism}, every core busy`))];
  } finally {
    await lab.close();
  }
}

async function throughPool(): Promise<Figure[]> {
  const pool = new EtcdPool();
  try {
    await pool.start();
    const [near] = await Promise.all([pool.add("near", ["--multi-user"]), pool.add("far", ["--multi-user"])]);
    const cli = cliForOtherUsers(near.root);
    await fillEveryCore(near, cli, ["--node", "far"]);
    return await typeIn(near, cli, ["--node", "far"], "through two daemons of a pool, every core busy");
  } finally {
    await pool.close();
  }
}

export const benchmark: Benchmark = {
  about: "how long a key's echo takes in `fairwarp shell`, beside a bare terminal (as root)",
  run: (record, words) =>
    onTwoCores(async () => {
      if (process.getuid!() !== 0) throw new Error("This benchmark runs jobs as three users, so it needs root.");
      for (const setting of chosen<Mechanism | "pool">(words, "cgroup", "signals", "pool")) {
        (await (setting === "pool" ? throughPool() : onOneMachine(setting))).forEach(record);
      }
    }),
};
