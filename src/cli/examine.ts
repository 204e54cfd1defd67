import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { checkGpuQuickly } from "../check/check.js";
import type { Services } from "../daemon/services.js";
import { submitFor, withScratchDaemon } from "../demo/scratch-daemon.js";
import { findFramesHook } from "../host/frames.js";
import { findCudaHook, HOOK_NOT_BUILT } from "../host/gpu/environment.js";
import type { Home } from "../host/home.js";
import { packagePath, packageVersion } from "../host/install.js";
import { describeCpu } from "../host/inventory.js";
import { diskOf } from "../host/log-folders.js";
import { isNetworkFilesystem } from "../host/system.js";
import { FairwarpError } from "../model/errors.js";
import { plural } from "../model/text.js";
import { formatSize } from "../model/units.js";

export interface Finding {
  name: string;
  /** "off" is something that this machine does without, and "limited" works less well than it could. */
  state: "ok" | "limited" | "off" | "broken";
  detail: string;
}

const TEST_STATUS = 7;
const TEST_LIMIT_SECONDS = 20;

/** Starts a daemon of its own, as the caller, and sees what that can do. */
export async function examineMachine(home: Home): Promise<Finding[]> {
  const install: Finding = {
    name: "install",
    state: "ok",
    detail: `Fairwarp ${packageVersion()} on Node ${process.version}.`,
  };
  try {
    return await withScratchDaemon({ port: 0 }, undefined, async (services) => [
      install,
      await examineJobs(services),
      await examineCpu(services),
      examineGpus(services),
      examineCupti(),
      ...(await examineCudaHook(services)),
      examineFrames(),
      built("monitor", "dist/web/index.html", `Run "npm run build" in ${packagePath("")}`),
      examineHome(home),
    ]);
  } catch (error) {
    if (!(error instanceof FairwarpError)) throw error;
    return [{ ...install, state: "broken", detail: error.message }];
  }
}

async function examineJobs(services: Services): Promise<Finding> {
  const command = ["/bin/sh", "-c", `exit ${TEST_STATUS}`];
  const ended = once(services.jobs, "ended", { signal: AbortSignal.timeout(1500 * TEST_LIMIT_SECONDS) }).catch(
    () => [],
  );
  submitFor(services, "doctor", { command, gpus: 0, timeLimitSeconds: TEST_LIMIT_SECONDS });
  const [record] = await ended;
  const job = record ? services.views.job(record, null) : null;
  if (job?.exitCode === TEST_STATUS)
    return { name: "jobs", state: "ok", detail: "A test job ran under its supervisor and returned its exit status." };
  const detail = job
    ? `A test job ended as ${job.state}. ${job.reason ?? ""}`
    : services.machine.daemonStatus().problem;
  return { name: "jobs", state: "broken", detail: detail ?? "A test job did not end." };
}

async function examineCpu({ executor, machine }: Services): Promise<Finding> {
  const { cores, mechanism, mechanismReason } = executor.facts;
  const size = `${plural(cores, "core")} (${await describeCpu()}) and ${formatSize(machine.memoryBytes)}`;
  return {
    name: "cpu",
    state: mechanism === "signals" ? "limited" : "ok",
    detail: `${size}, shared through ${mechanism}. ${mechanismReason}`,
  };
}

function examineGpus({ executor: { facts } }: Services): Finding {
  const { gpus, gpuProblem } = facts;
  if (gpus.length === 0) return { name: "gpu", state: "off", detail: `Fairwarp runs CPU-only. ${gpuProblem ?? ""}` };
  const found = `${gpus.map(({ name, memoryBytes }) => `${name} (${formatSize(memoryBytes)})`).join(", ")}.`;
  return { name: "gpu", state: gpuProblem ? "limited" : "ok", detail: `${found} ${gpuProblem ?? ""}`.trim() };
}

/** No package ships it, because it is under NVIDIA's licence and must be no newer than the driver. */
function examineCupti(): Finding {
  const { cuptiLibraries } = findCudaHook(Infinity);
  const { FAIRWARP_CUPTI = "", LD_LIBRARY_PATH = "" } = process.env;
  const cached = spawnSync("/sbin/ldconfig", ["-p"], { encoding: "utf8" }).stdout?.match(/\/.*libcupti\.so\.1[23]$/gm);
  const onPath = LD_LIBRARY_PATH.split(":").flatMap((folder) => cuptiLibraries.map((name) => join(folder, name)));
  const places = [...FAIRWARP_CUPTI.split(":"), ...onPath, ...(cached ?? []), ...cuptiLibraries];
  const found = places.find((path) => path.startsWith("/") && existsSync(path));
  if (found) return { name: "cupti", state: "ok", detail: `${found} meters GPU jobs that bring none of their own.` };
  const detail =
    "Not found, so GPU time is metered only in jobs that bring their own, as PyTorch's and JAX's wheels do. For the " +
    "rest, install NVIDIA's cuda-cupti-12-x or cuda-cupti-13-x, no newer than the CUDA version in nvidia-smi. " +
    "Without root, install conda-forge's cuda-cupti and set FAIRWARP_CUPTI to its libcupti.so.";
  return { name: "cupti", state: "off", detail };
}

/** A fault here leaves jobs running, only with less control. */
async function examineCudaHook({ executor: { facts } }: Services): Promise<Finding[]> {
  if (facts.gpus.length === 0 || facts.gpuProblem === HOOK_NOT_BUILT) return [];
  const outcomes = Object.entries(await checkGpuQuickly());
  return outcomes.map(([name, { verdict, detail }]) => ({
    name: `gpu-${name}`,
    state: verdict === "passed" ? "ok" : "limited",
    detail: verdict === "failed" ? `${detail} "fairwarp gpu-check" says more.` : detail,
  }));
}

function examineFrames(): Finding {
  const { problem, vulkanProblem } = findFramesHook();
  if (problem) return { name: "frames", state: "off", detail: problem };
  if (vulkanProblem) return { name: "frames", state: "limited", detail: vulkanProblem };
  return { name: "frames", state: "ok", detail: "The hook is built for GLX, EGL and Vulkan." };
}

function built(name: string, path: string, remedy: string): Finding {
  return existsSync(packagePath(path))
    ? { name, state: "ok", detail: "Built." }
    : { name, state: "off", detail: `Not built. ${remedy}` };
}

function examineSpace(path: string): Finding {
  if (!existsSync(path)) return { name: "home", state: "ok", detail: path };
  const { freeBytes, reservedBytes } = diskOf(path);
  const free = `${path}, with ${formatSize(freeBytes)} free.`;
  if (freeBytes > reservedBytes) return { name: "home", state: "ok", detail: free };
  const remedy = "Free some space there, as with `fairwarp logs --delete --all`.";
  return freeBytes < reservedBytes / 8
    ? {
        name: "home",
        state: "broken",
        detail: `${free} The database is about to have no room, if it has any. ${remedy}`,
      }
    : {
        name: "home",
        state: "limited",
        detail: `${free} Jobs' output is dropped, to keep that for the database. ${remedy}`,
      };
}

function examineHome({ path }: Home): Finding {
  if (!isNetworkFilesystem(path)) return examineSpace(path);
  const detail = `${path} is on a network filesystem, where SQLite is not safe. Set FAIRWARP_HOME to a local folder.`;
  return { name: "home", state: "limited", detail };
}
