import type { RunAdoption } from "../host/job-host.js";
import type { CpuControlChoice } from "../host/processes.js";
import { InputError, messageOf, RefusedError } from "../model/errors.js";
import type { PolicySettings } from "../model/lab.js";
import type { Executor, ExecutorEvents, ExecutorReport, MachineFacts } from "./executor.js";
import type { PolicyChoice } from "./policy-menu.js";

export interface ThreadOptions extends PolicyChoice {
  cpuControl: CpuControlChoice;
  stateDirectory: string;
  govern?: readonly string[];
}

type CommandName =
  | "start"
  | "govern"
  | "endLogin"
  | "setGoverned"
  | "recover"
  | "setTerms"
  | "setPaused"
  | "setGpuSwapped"
  | "signal"
  | "note"
  | "terminate"
  | "setPolicy"
  | "close";

/** A call of one of the executor's methods. */
export type Command = { [Name in CommandName]: [name: Name, ...Parameters<Executor[Name]>] }[CommandName];

/** Commands travel as bytes, so that the thread can put off decoding a burst of them. */
export type ToThread = Uint8Array | "report-read";

type PlainEvent =
  "started" | "ended" | "overGpuMemory" | "report" | "outside" | "userArrived" | "loginProblem" | "policyFault";

export type FromThread =
  | { [Name in PlainEvent]: [name: Name, ...ExecutorEvents[Name]] }[PlainEvent]
  | [name: "opened", facts: MachineFacts, policy: PolicySettings, report: ExecutorReport | null]
  | [name: "attached", id: string, descriptors: number[]]
  | [name: "recovered", id: string, adoption: RunAdoption]
  | [name: "unrecoverable", id: string, error: PackedError]
  | [name: "failed", error: PackedError];

/** An error loses its class on the way to another thread, and the class decides how it is shown. */
export interface PackedError {
  name: string;
  message: string;
  stack: string | undefined;
}

export function packError(error: unknown): PackedError {
  const { name = "Error", stack }: Partial<Error> = error instanceof Error ? error : {};
  return { name, message: messageOf(error), stack };
}

export function unpackError({ name, message, stack }: PackedError): Error {
  const Kind = [InputError, RefusedError].find((known) => known.name === name) ?? Error;
  return Object.assign(new Kind(message), { stack });
}
