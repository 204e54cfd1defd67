import type { Job, JobRequest } from "../model/job.js";

export type Query = Record<string, string | number | boolean | undefined>;
type Method = "GET" | "POST" | "PUT" | "PATCH";

export interface Api {
  get<T>(path: string, query?: Query): Promise<T>;
  call<T>(method: Method, path: string, body?: unknown): Promise<T>;
}

export interface JobProgram {
  /** Byte strings, one byte a character. */
  words: string[];
  script?: Buffer;
  variables?: Record<string, string>;
  /** These are set only where the job would otherwise lack them. */
  fallbackVariables?: Record<string, string>;
}

/** A request without its program, and with the two options that the submitter's side settles. */
export interface RequestOptions extends Partial<Omit<JobRequest, "command" | "cwd">> {
  chdir?: string;
  /** As sbatch's: ALL, NONE or a list of NAME and NAME=VALUE. */
  export?: string;
}

export interface Attended {
  hasEnded: boolean;
  /** The job's own once it has ended. Before that, 0 if the user detached, and otherwise that of the signal we got. */
  status: number;
}

/** What Slurm's commands need from Fairwarp's own command line. Its calls start a personal daemon if there is none. */
export interface Backend extends Api {
  /** For use inside a job, which must not start a daemon as one of its own processes. */
  runningDaemon: Api;
  /** The last words of the command line, as byte strings. */
  trailingWords(count: number): string[];
  buildRequest(program: JobProgram, options: RequestOptions): JobRequest;
  /** The soft limit that we were started with, before Node raised it. */
  openFilesLimit(): number | null;
  submit(request: JobRequest): Promise<Job[]>;
  waitForEnd(id: string): Promise<Job[]>;
  /** Submits a job and joins our streams or terminal to it. */
  attend(request: JobRequest, pty: boolean, onSubmitted: (job: Job) => void): Promise<Attended>;
}
