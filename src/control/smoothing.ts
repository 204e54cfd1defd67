const MEMORY_SECONDS = 1;
const SCATTER_MEMORY_SECONDS = 2;
/** A sample is a change, and not noise, when it is this far from the mean by all three tests. */
const CHANGE_IN_SCATTERS = 3.5;
const CHANGE_FRACTION = 0.12;
const CHANGE_AMOUNT = 0.01;
/**
 * The sample that reveals a change usually covers time from before it too, so it gets this little weight afterwards.
 */
const STRADDLING_WEIGHT = 0.2;

/** A moving average that forgets its past when the level changes, and learns how noisy its samples are. */
export class AdaptiveMean {
  value: number = 0;
  private scatter: number = 0;
  private rememberedSeconds: number = 0;

  /** Whether `sample` is too far from the mean to be noise. Every sample must be shown here before `add`. */
  isChange(sample: number, seconds: number): boolean {
    if (this.rememberedSeconds === 0) return true;
    const distance = Math.abs(sample - this.value);
    const threshold = Math.max(CHANGE_IN_SCATTERS * this.scatter, CHANGE_FRACTION * this.value, CHANGE_AMOUNT);
    // The distance is capped, or one real change would inflate the scatter and hide the next.
    this.scatter += ((Math.min(distance, threshold) - this.scatter) * seconds) / (seconds + SCATTER_MEMORY_SECONDS);
    return distance > threshold;
  }

  add(sample: number, seconds: number, changed: boolean): void {
    if (changed) {
      this.value = sample;
      this.rememberedSeconds = seconds * STRADDLING_WEIGHT;
      return;
    }
    this.value += ((sample - this.value) * seconds) / (seconds + this.rememberedSeconds);
    this.rememberedSeconds = Math.min(MEMORY_SECONDS, this.rememberedSeconds + seconds);
  }

  follow(sample: number, seconds: number): void {
    this.add(sample, seconds, this.isChange(sample, seconds));
  }
}
