/** An error meant for the user. Its message names the cause, the place and the remedy, and no stack is shown. */
export abstract class FairwarpError extends Error {
  abstract readonly exitCode: number;
}

/** The request was understood, but refused or failed. */
export class RefusedError extends FairwarpError {
  override readonly name: string = "RefusedError";
  readonly exitCode: number = 1;
}

/** The machine could not do it just now, through no fault of the request. */
export class MachineError extends RefusedError {}
export class UnauthenticatedError extends RefusedError {}
export class ForbiddenError extends RefusedError {}
export class NotFoundError extends RefusedError {}

/** Bad usage or input, including anything past a stated limit. */
export class InputError extends FairwarpError {
  override readonly name: string = "InputError";
  readonly exitCode: number = 2;
}

export class NoDaemonError extends FairwarpError {
  override readonly name: string = "NoDaemonError";
  readonly exitCode: number = 3;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The code of a failed system call, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  return (error as { code?: string } | null | undefined)?.code;
}
