import {
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { channelPath } from "../channel/job-channel.js";
import type { HookRequest, Hooks } from "../hooks.js";
import { bootId } from "../process/run-files.js";
import { shellWord, VARIABLES_FILE } from "./login-file.js";
import { loginsFolder } from "./orders.js";

/** A job's variables that a login does without: it keeps every GPU, and nobody reads its progress. */
const JOB_ONLY_VARIABLES = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "FAIRWARP_PROGRESS"];

/** A login's channel. It outlasts a restart of the daemon, since the login's processes have it open. */
export class LoginChannel {
  /** As the kernel spells it. */
  private readonly path: string;
  private readonly request: HookRequest;

  constructor(
    private readonly hooks: Hooks,
    stateDirectory: string,
    id: string,
    owner: { uid: number; gid: number },
  ) {
    const runDirectory = join(loginsFolder(stateDirectory), String(owner.uid));
    const gpuUuids = hooks.gpus.map(({ uuid }) => uuid);
    this.request = {
      id,
      runDirectory,
      owner,
      gpuUuids,
      gpuMemoryBytes: null,
      frames: false,
      profiling: false,
      isLogin: true,
    };
    this.path = channelPath({
      ...this.request,
      runDirectory: join(realpathSync(loginsFolder(stateDirectory)), String(owner.uid)),
    });

    // The GPUs may have changed since another boot.
    const heading = `# Version 1, boot ${bootId()}\n`;
    const file = join(runDirectory, VARIABLES_FILE);
    if (existsSync(file) && readFileSync(file, "utf8").startsWith(heading)) {
      hooks.adopt(this.request);
      return;
    }
    rmSync(runDirectory, { recursive: true, force: true });
    mkdirSync(runDirectory);
    chmodSync(runDirectory, 0o711);
    const lines = Object.entries(hooks.prepare(this.request, () => undefined))
      .filter(([name]) => !JOB_ONLY_VARIABLES.includes(name))
      .map(([name, value]) => `export ${name}=${shellWord(value)}\n`);
    writeFileSync(`${file}.draft`, heading + lines.join(""));
    chmodSync(`${file}.draft`, 0o644);
    renameSync(`${file}.draft`, file);
  }

  /** Whether the process has loaded the hook with this channel. CUDA does that before the driver lists it. */
  isOpenIn(pid: number): boolean {
    try {
      return readFileSync(`/proc/${pid}/maps`).includes(` ${this.path}\n`);
    } catch {
      return false;
    }
  }

  remove(): void {
    this.hooks.release(this.request.id);
    rmSync(this.request.runDirectory, { recursive: true, force: true });
  }
}
