/** Some of a job's log. Offsets count from its first byte of output on that machine. */
export interface LogPart {
  base64: string;
  /** Later than was asked for if output has been dropped, over the log's limit. */
  offset: number;
  nextOffset: number;
  /** How much the job has written so far. */
  endOffset: number;
}
