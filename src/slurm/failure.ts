import { FairwarpError } from "../model/errors.js";

/**
 * A refusal in Slurm's words, which its clients match, and with its exit status. Those words seldom name the cause, so
 * `explanation` follows them on a line of its own.
 */
export class SlurmError extends FairwarpError {
  override readonly name: string = "SlurmError";

  constructor(
    message: string,
    readonly explanation: string | null = null,
    readonly exitCode: number = 1,
  ) {
    super(message);
  }
}
