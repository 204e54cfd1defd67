// The program of the executor's thread. Nothing here may wait for a database, a user lookup or a client.
import { deserialize } from "node:v8";
import { parentPort, workerData } from "node:worker_threads";
import { Backlog } from "../host/backlog.js";
import { LinuxHost } from "../host/linux.js";
import type { AttachedPipes } from "../host/process/supervisor-link.js";
import { messageOf } from "../model/errors.js";
import type { Executor } from "./executor.js";
import { LocalExecutor } from "./local.js";
import { type Command, type FromThread, packError, type ThreadOptions, type ToThread } from "./messages.js";
import { loadPolicyMenu } from "./policy-menu.js";
import { ReportOutbox } from "./reports.js";

const port = parentPort!;

function post(...message: FromThread): void {
  port.postMessage(message);
}

async function open({ cpuControl, stateDirectory, govern, ...choice }: ThreadOptions): Promise<void> {
  // The first step is taken before the executor is open, when nobody listens yet.
  const policies = await loadPolicyMenu(choice, (message) => setImmediate(() => post("policyFault", message)));
  const executor = new LocalExecutor(
    (events) => new LinuxHost({ cpuControl, stateDirectory, govern, events }),
    policies,
  );
  const outbox = new ReportOutbox((report) => post("report", report));
  executor
    .on("report", (report) => outbox.offer(report))
    .on("attached", (id, streams) => post("attached", id, (streams as AttachedPipes).descriptors))
    .on("started", (id, pid) => post("started", id, pid))
    .on("overGpuMemory", (id, usedBytes, fatal) => post("overGpuMemory", id, usedBytes, fatal))
    .on("outside", (report) => post("outside", report))
    .on("userArrived", (uid) => post("userArrived", uid))
    .on("loginProblem", (message) => post("loginProblem", message))
    .on("failed", fail)
    .on("ended", (id, outcome) => {
      outbox.onEnded(id);
      post("ended", id, outcome);
    });

  const inbox = new Backlog();
  port.on("message", (message: ToThread) => {
    if (message === "report-read") outbox.onRead();
    else inbox.add(() => obey(executor, deserialize(message) as Command));
  });
  post("opened", executor.facts, executor.policy, executor.latest);
}

function obey(executor: Executor, command: Command): void {
  switch (command[0]) {
    case "recover": {
      const [, hooks, terms] = command;
      executor.recover(hooks, terms).then(
        (adoption) => post("recovered", hooks.id, adoption),
        (error: unknown) => post("unrecoverable", hooks.id, packError(error)),
      );
      break;
    }
    case "setPolicy":
      try {
        executor.setPolicy(command[1]);
      } catch (error) {
        post("policyFault", `${messageOf(error)} The policy has not been changed.`);
      }
      break;
    case "close":
      // This ends only the thread, whatever timers a policy module has left running.
      executor.close().then(() => process.exit(), fail);
      break;
    default: {
      const [name, ...values] = command;
      Reflect.apply(executor[name], executor, values);
    }
  }
}

function fail(error: unknown): void {
  post("failed", packError(error));
  process.exit(1);
}

await open(workerData as ThreadOptions).catch(fail);
