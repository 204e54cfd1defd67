import { Command, CommanderError } from "commander";
import { packageVersion } from "../host/install.js";
import { FairwarpError } from "../model/errors.js";
import { restoreArguments } from "./arguments.js";
import { handleStrayFaults, reportFault } from "./faults.js";
import { addLazyCommands, type CommandModule } from "./lazy.js";
import { printError } from "./output.js";

const COMMANDS: Record<string, Record<string, string>> = {
  "Jobs:": {
    run: "run a job in the foreground",
    shell: "open a shell as a job, on a terminal",
    attach: "join a job's terminal",
    submit: "queue a command, a batch script or a YAML mix",
    adopt: "make a job of a process that is already running",
    ps: "list jobs",
    show: "show one job in full",
    why: "explain a job's wait or its share",
    logs: "print a job's output",
    wait: "wait for jobs and return their exit status",
    cancel: "end jobs and all their descendants",
    pause: "stop jobs until they are resumed",
    resume: "let paused jobs run again",
    requeue: "send jobs back to the queue",
    signal: "send jobs a signal",
    set: "change a job's weight, limits or priority",
    top: "watch shares live in the terminal",
  },
  "The machine:": {
    serve: "run the daemon in the foreground",
    stop: "end the daemon",
    policy: "show or switch the allocation policy",
    reserve: "book cores, memory and GPUs for a period",
    users: "show or set users' weights and limits",
    projects: "show or set projects' weights, limits and members",
    usage: "report CPU, GPU and memory hours",
    audit: "list who changed what",
    reload: "read the configuration again",
    backup: "copy the home, live, into one file",
    restore: "put a backup into a new home",
    logins: "install the file that loads the CUDA hook at login",
    nodes: "list machines",
    pool: "set up several machines as one pool",
    drain: "start no new jobs on a machine",
    token: "make a token for acting through the monitor",
    doctor: "say what works on this machine, and why",
    "gpu-check": "check a GPU host's hardware, or pack the check",
    demo: "run a mix of programs without and with control",
    slurm: "install Slurm's commands, such as sbatch and squeue",
    completions: "print a shell completion script",
  },
  "Research and advice (no daemon needed):": {
    solve: "solve an allocation problem",
    compare: "run a scenario under several policies",
    simulate: "simulate a data centre",
    advise: "predict a job's time and cost on each option",
  },
};

export async function runProgram(load: (name: string) => Promise<CommandModule>): Promise<void> {
  handleStrayFaults();
  restoreArguments();
  const program = new Command("fairwarp")
    .description("Shares a lab's CPUs and GPUs fairly and efficiently among unmodified programs.")
    .version(packageVersion())
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: (text) => printError(text.replace(/^error: /, "").trimEnd()) })
    .showHelpAfterError("Add --help to see the usage.");

  try {
    await addLazyCommands(program, COMMANDS, load);
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else if (error instanceof FairwarpError) process.exitCode = reportFault(error);
    // Whatever was left half done may keep the process alive.
    else process.exit(reportFault(error));
  }
}
