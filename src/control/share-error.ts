import { clamp } from "../model/statistics.js";

/**
 * The fraction of an error that one reading corrects. It rises from small to large as the error goes beyond the noise.
 */
const SMALL_CORRECTION = 0.08;
export const LARGE_CORRECTION: number = 0.7;
const LARGE_ERROR = 0.4;
/** Errors up to this many times the usual change from one reading to the next may be noise. */
const NOISE_IN_CHANGES = 1.1;
const MIN_NOISE = 0.03;
const NOISE_LEARNING = 0.2;
/**
 * A jump adds at most this multiple of the noise to the estimate of noise, so that one real change does not inflate it.
 */
const LARGEST_CHANGE = 4;
/**
 * A shortfall that lasts for more readings than this is responding weakly, so each further reading doubles the
 * correction.
 */
const PATIENT_READINGS = 2;
const URGENCY_GROWTH = 2;
const MAX_DOUBLINGS = 4;

/** The gap between a job's share and its use, as a fraction of the share. It is positive for a shortfall. */
export class ShareError {
  private previous: number | null = null;
  private noise: number = 2 * MIN_NOISE;
  private shortReadings: number = 0;

  /** Takes a reading, and returns how much of it to act on. */
  correctionFor(error: number): number {
    const { previous, noise } = this;
    this.previous = error;
    // The first reading is ignored, since the program was starting and its share was only a guess.
    if (previous === null) return 0;
    const change = Math.min(NOISE_IN_CHANGES * Math.abs(error - previous), LARGEST_CHANGE * noise);
    this.noise = Math.max(MIN_NOISE, noise + NOISE_LEARNING * (change - noise));
    this.shortReadings = error > noise ? this.shortReadings + 1 : 0;

    const beyondNoise = Math.max(0, Math.abs(error) - noise);
    const part = Math.min(LARGE_CORRECTION, SMALL_CORRECTION + beyondNoise * (LARGE_CORRECTION / LARGE_ERROR));
    return error * part * URGENCY_GROWTH ** clamp(this.shortReadings - PATIENT_READINGS, 0, MAX_DOUBLINGS);
  }
}
