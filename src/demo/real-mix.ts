import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Services } from "../daemon/services.js";
import { GPU_LOAD } from "../host/install.js";
import { RefusedError } from "../model/errors.js";
import { sumOf } from "../model/statistics.js";
import { pass, submitFor } from "./scratch-daemon.js";

const SETTLE_SECONDS = 2;

interface Team {
  name: string;
  runs: string;
  needs: string[];
  line: string;
  jobs: number;
  gpus: number;
}

/** One team's use of the machine over a stretch of time, as fractions of the CPU and of the GPU in use. */
export interface TeamShare {
  user: string;
  runs: string;
  cpu: number;
  gpu: number;
}

function teamsFor({ executor: { facts } }: Services): Team[] {
  const threads = Math.ceil(2 * facts.cores);
  const teams: Team[] = [
    {
      name: "archive",
      runs: `4 × xz, ${threads} threads each`,
      needs: ["xz"],
      line: `xz -0 -T${threads} </dev/urandom >/dev/null`,
      jobs: 4,
      gpus: 0,
    },
    {
      name: "build",
      runs: `make -j${threads}`,
      needs: ["make", "c++"],
      line: `make -s -j${threads}`,
      jobs: 1,
      gpus: 0,
    },
    {
      name: "analysis",
      runs: "a Python loop, 1 thread",
      needs: ["python3"],
      line: "python3 -c 'while True: sum(range(10**6))'",
      jobs: 1,
      gpus: 0,
    },
  ];
  if (facts.gpus.length > 0 && existsSync(GPU_LOAD)) {
    const onGpu = { needs: [], jobs: 1, gpus: 1 };
    teams.push(
      { name: "trainer", runs: "CUDA, fed by half a core", line: '"$GPU_LOAD" --cpu 0.005 --gpu 0.01', ...onGpu },
      { name: "sweep", runs: "CUDA, 4 processes", line: '"$GPU_LOAD" --cpu 0 --gpu 0.01 --processes 4', ...onGpu },
    );
  }
  const isInstalled = (program: string): boolean => spawnSync("sh", ["-c", `command -v ${program}`]).status === 0;
  return teams.filter((team) => team.needs.every(isInstalled));
}

/** Real programs that compete for this machine, a team to each. */
export class RealMix {
  private readonly teams: Array<Team & { ids: string[] }>;

  constructor(private readonly services: Services) {
    const folder = services.home.path;
    writeFileSync(join(folder, "Makefile"), "all: $(shell seq 100000)\n%::\n\tc++ -O2 -S unit.cc -o /dev/null\n");
    writeFileSync(join(folder, "unit.cc"), "#include <map>\ntemplate class std::map<int, double>;\n");
    const environment = { ...process.env, TMPDIR: folder, GPU_LOAD };
    this.teams = teamsFor(services).map((team) => {
      // Jobs outlive a daemon that is killed. These must not, so each ends when this process has gone.
      const line = `${team.line} & while kill -0 ${process.pid} && kill -0 $!; do sleep 1; done`;
      const array = team.jobs > 1 ? `1-${team.jobs}` : undefined;
      const request = { name: team.name, command: ["sh", "-c", line], environment, gpus: team.gpus, array };
      return { ...team, ids: submitFor(services, team.name, request).map(({ id }) => id) };
    });
    if (this.teams.length < 2) throw new RefusedError("The demo needs two of xz, python3, and make with c++.");
  }

  /** Switches the policy and measures what each team then gets. Null if the demo was stopped meanwhile. */
  async sharesUnder(policy: string, seconds: number): Promise<TeamShare[] | null> {
    const { executor, jobs, events } = this.services;
    executor.setPolicy({ ...executor.policy, name: policy });
    events.record("policy", `The demo set the policy to ${policy}.`);
    if (!(await pass(this.services, SETTLE_SECONDS))) return null;
    const before = this.totals();
    if (!(await pass(this.services, seconds))) return null;
    const after = this.totals();
    const ended = this.teams.find(({ ids }) => !ids.every((id) => jobs.hasActive(id)));
    if (ended) throw new RefusedError(`The demo's "${ended.name}" job ended early. It ran: ${ended.line}`);

    const elapsedSeconds = after.atSeconds - before.atSeconds;
    return this.teams.map(({ name, runs }, at) => ({
      user: name,
      runs,
      cpu: (after.cpuSeconds[at]! - before.cpuSeconds[at]!) / elapsedSeconds / executor.facts.cores,
      gpu: (after.gpuSeconds[at]! - before.gpuSeconds[at]!) / elapsedSeconds,
    }));
  }

  private totals(): { atSeconds: number; cpuSeconds: number[]; gpuSeconds: number[] } {
    const byTeam = (key: "cpuSeconds" | "gpuSeconds"): number[] =>
      this.teams.map(({ ids }) => sumOf(ids, (id) => this.services.jobs.get(id)!.usage[key]));
    const { atSeconds } = this.services.executor.latest!.control;
    return { atSeconds, cpuSeconds: byTeam("cpuSeconds"), gpuSeconds: byTeam("gpuSeconds") };
  }
}
