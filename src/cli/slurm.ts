// Slurm's commands, bundled into one CommonJS file so that they start quickly. bin/slurm.js is given the path of the
// stand-in that was run, whose name says which command it is.
import { basename } from "node:path";
import type { Job, JobRequest } from "../model/job.js";
import type { Attended, Backend } from "../slurm/backend.js";
import { runSlurmCommand } from "../slurm/commands/main.js";
import { printDiagnostic } from "../slurm/output.js";
import { COMMAND_NAMES } from "../slurm/site.js";
import { restoreArguments } from "./arguments.js";
import { Client, withQuery } from "./client.js";
import { handleStrayFaults } from "./faults.js";
import { buildRequest, trailingWords } from "./submission/request.js";
import { startingDaemonIfNone, submitJobs } from "./submission/send.js";
import { submittersInheritance } from "./submission/submitter.js";
import { waitForEnd } from "./waiting.js";

const client = new Client();

async function attend(request: JobRequest, pty: boolean, onSubmitted: (job: Job) => void): Promise<Attended> {
  const [{ attend }, { ownWindowSize }] = await Promise.all([
    import("./attend/attend.js"),
    import("./attend/window.js"),
  ]);
  const [job] = await submitJobs(client, [
    { ...request, ...(pty && { pty, windowSize: ownWindowSize() }), attached: true },
  ]);
  onSubmitted(job!);
  const { kind } = await attend(client, job!, {});
  // The caller exits at once, which would drop what a slow reader has yet to take.
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
  return { hasEnded: kind === "ended", status: Number(process.exitCode) };
}

const backend: Backend = {
  get: (path, query = {}) => backend.call("GET", withQuery(path, query)),
  call: (method, path, body) => startingDaemonIfNone(client, async () => client.callAndBlock(method, path, body)),
  runningDaemon: client,
  submit: (request) => submitJobs(client, [request]),
  waitForEnd: (id) => waitForEnd(client, id),
  trailingWords,
  openFilesLimit: () => submittersInheritance().limits.nofile.soft,
  buildRequest,
  attend,
};

handleStrayFaults();
restoreArguments();
const [, , standIn = "", ...words] = process.argv;
const name = COMMAND_NAMES.find((known) => known === basename(standIn));
if (name) {
  void runSlurmCommand(backend, name, words).then((status) => process.exit(status));
} else {
  printDiagnostic(`fairwarp: a stand-in must be called one of ${COMMAND_NAMES.join(", ")}.`);
  process.exitCode = 2;
}
