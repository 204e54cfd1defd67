import type { PerResource } from "../model/resources.js";
import { RateLimiter } from "./limits.js";
import type { JobTerms } from "./report.js";
import { ShareError } from "./share-error.js";
import { Usage } from "./usage.js";

export const NOTHING: PerResource = Object.freeze({});

/** All that the loop knows of one job. The amounts, in cores and devices, are worked out afresh at each step. */
export class TrackedJob {
  readonly usage: Usage;
  readonly limiter: RateLimiter = new RateLimiter();
  readonly shareError: ShareError = new ShareError();
  /** `NOTHING` while the job is idle. */
  wanted: PerResource = NOTHING;
  /** The fraction of `wanted` that it has been promised. */
  promised: number = 0;
  optimal: PerResource = NOTHING;
  /** What the policy gave it, or null if the policy gave no share. */
  share: Readonly<PerResource> | null = null;
  /** The fraction of any one resource that its user's weight and its own entitle it to. */
  fairFraction: number = 1;
  /** Its share covers all that it wants. */
  satisfied: boolean = false;
  /** The policy slows it by adding a sleep to each unit of work. */
  paced: boolean = false;
  /** The promises did not all fit, so its own was reduced. */
  floorScaled: boolean = false;

  constructor(
    public terms: JobTerms,
    capacity: Readonly<PerResource>,
  ) {
    this.usage = new Usage(capacity);
  }
}
