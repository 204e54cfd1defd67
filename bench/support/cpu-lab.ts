import type { Job } from "../../src/model/job.js";
import { Lab, type LabOptions } from "../../test/support/lab.js";

export type Mechanism = "cgroup" | "signals";

/** Shell lines that run until they are killed. */
export const PROGRAMS = {
  pigz: "exec pigz -p 8 </dev/urandom >/dev/null",
  make: "exec make -s -j 4",
  python: "exec python3 -c 'while True: pass'",
  /** 5 ms of work and 20 ms of sleep, with a byte added to the file "ticks" each time. */
  light: "exec python3 light.py >ticks",
} as const;

export type Program = keyof typeof PROGRAMS;

export const SYSTEM_PATH: string = "/usr/local/bin:/usr/bin:/bin";

const FILES: Record<string, string> = {
  Makefile: "all: $(addsuffix .unit,$(shell seq 20000))\n%.unit:\n\tcc -O2 -S unit.c -o /dev/null\n",
  "unit.c": Array.from(
    { length: 20 },
    (_, n) => `int f${n}(int* a, int n) { int s = 0; while (n--) s += a[n] * ${n + 2} % (n + 1); return s; }\n`,
  ).join(""),
  "light.py": `import os, time
while True:
    end = time.process_time() + 0.005
    while time.process_time() < end: pass
    os.write(1, b".")
    time.sleep(0.02)
`,
};

const NOBODY = 65534;

/** A lab that holds the programs' files. With signals, root hands the daemon and its jobs to an ordinary user. */
export class CpuLab extends Lab {
  private user: LabOptions = {};

  constructor() {
    super();
    for (const [name, text] of Object.entries(FILES)) this.write(name, text);
  }

  serveWith(mechanism: Mechanism): Promise<this> {
    const unprivileged = mechanism === "signals" && process.getuid!() === 0;
    this.user = { env: { PATH: SYSTEM_PATH }, ...(unprivileged ? { uid: NOBODY, gid: NOBODY } : {}) };
    return this.serve(["--cpu-control", mechanism, "--max-running", "64"], this.user);
  }

  /** Submits with the real command, and waits until the program runs. */
  async launch(line: string, flags: string[] = []): Promise<Job> {
    const job = JSON.parse(await this.ok(["submit", "--json", ...flags, "--", "sh", "-c", line], this.user)) as Job;
    return this.reaches(job.id, "running");
  }
}

/** With no mechanism, no daemon is started. */
export async function inLab<T>(mechanism: Mechanism | null, action: (lab: CpuLab) => Promise<T>): Promise<T> {
  const lab = new CpuLab();
  try {
    return await action(mechanism ? await lab.serveWith(mechanism) : lab);
  } finally {
    await lab.close();
  }
}

/** Those of `options` that the command line names, or all if it names none. */
export function chosen<Option extends string>(words: string[], ...options: Option[]): Option[] {
  const named = options.filter((option) => words.includes(option));
  return named.length > 0 ? named : options;
}
