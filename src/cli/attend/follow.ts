import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { connectToStream } from "../../host/stream/connect.js";
import { type Connection, directConnection, type Parting, type StreamClient } from "../../host/stream/stream-client.js";
import { NoDaemonError } from "../../model/errors.js";
import { type AttachNews, type Job, jobPath } from "../../model/job.js";
import { type Client, NotConnectedError, withQuery } from "../client.js";

/** A supervisor keeps a client's output for as long: see native/supervisor/stream.cc. */
const PATIENCE_MS = 600_000;
const RETRY_MS = 100;
/** A restart that takes less than this passes without a word. */
const QUIET_ABSENCE_MS = 3000;
const NO_CONTENT = 204;

export type Ending =
  /** `job` is null if it ended while no daemon was there. `missedRun` says that we did not see its last run out. */
  { kind: "ended"; job: Job | null; exitCode: number | null; missedRun: boolean } | { kind: "left" | "displaced" };

export interface FollowOptions {
  /** Begin with the job's present run, and not with its first. */
  joinsLate: boolean;
  /** Whether the end of a run will do as the end of the job, when there is no daemon to ask. */
  mayEndWithRun: boolean;
  say(message: string): void;
}

/**
 * Keeps a stream client connected to each run of a job in turn. The daemon says which run that is. On the job's own
 * machine the bytes then go straight to the supervisor, so they flow whether or not a daemon is there.
 */
export class JobFollower {
  private news: AttachNews | null = null;
  private daemonIsAway: boolean = false;
  private failure: unknown = null;
  private wake: () => void = (): void => {};
  private readonly stopped: AbortController = new AbortController();

  constructor(
    private readonly client: Client,
    private readonly id: string,
    private readonly stream: StreamClient,
    private readonly options: FollowOptions,
  ) {}

  async follow(): Promise<Ending> {
    this.listenToDaemon().catch((error: unknown) => {
      this.failure = error;
      this.wake();
    });
    try {
      return await this.followRuns();
    } finally {
      this.stopped.abort();
    }
  }

  leave(): void {
    this.stopped.abort();
    this.stream.leave();
    this.wake();
  }

  private async followRuns(): Promise<Ending> {
    let followed: number | null = this.options.joinsLate ? null : 0;
    let exitCode: number | null = null;
    while (!this.stopped.signal.aborted) {
      const { news } = this;
      if (news) followed ??= Math.max(0, news.run - 1);
      if (news && news.run > followed!) {
        const parting = await this.followRun(++followed!);
        if (parting?.kind === "displaced") return { kind: "displaced" };
        exitCode = parting?.kind === "exited" ? parting.exitCode : null;
      } else if (news?.ended) {
        const job = news.ended;
        return { kind: "ended", job, exitCode: job.exitCode, missedRun: exitCode === null && job.pid !== null };
      } else if (this.daemonIsAway && exitCode !== null && this.options.mayEndWithRun) {
        return { kind: "ended", job: null, exitCode, missedRun: false };
      } else if (this.failure) {
        throw this.failure;
      } else {
        await new Promise<void>((resolve) => {
          this.wake = resolve;
        });
      }
    }
    return { kind: "left" };
  }

  /** Null if the run's supervisor has gone, or if we have been told to leave. */
  private async followRun(run: number): Promise<Parting | null> {
    this.stream.beginRun();
    for (let giveUpAtMs = performance.now() + PATIENCE_MS; !this.stopped.signal.aborted; await sleep(RETRY_MS)) {
      let connection: Connection | null;
      try {
        connection = await this.connect(run);
      } catch (error) {
        if (this.news?.ended?.state === "lost") break;
        if (performance.now() > giveUpAtMs) throw error;
        continue;
      }
      if (!connection) break;
      const conversation = this.stream.converse(connection);
      if (this.stopped.signal.aborted) this.stream.leave();
      const parting = await conversation;
      if (parting.kind !== "broken") return parting;
      giveUpAtMs = performance.now() + PATIENCE_MS;
    }
    return null;
  }

  private async connect(run: number): Promise<Connection | null> {
    // This fails where the job is on another machine, or where a container sees only the daemon's socket.
    const socket = await connectToStream(this.client.home.streamSocket(this.id, run)).catch(() => null);
    if (socket) return directConnection(socket);
    let outgoing!: Connection["outgoing"];
    const incoming = await this.client.open("POST", withQuery(jobPath(this.id, "stream"), { run }), (request) => {
      outgoing = request;
      request.flushHeaders();
    });
    if (incoming.statusCode !== NO_CONTENT) return { incoming, outgoing, mayBreak: true };
    outgoing.destroy();
    return null;
  }

  /** While this request is open, the daemon counts us as the job's client. */
  private async listenToDaemon(): Promise<void> {
    const path = withQuery(jobPath(this.id, "attach"), { client: this.stream.id });
    const { signal } = this.stopped;
    let heardAtMs = performance.now();
    let hasSaidSo = false;
    for (; !signal.aborted; await sleep(RETRY_MS, null, { signal })) {
      try {
        await this.readNews(path);
        if (this.news?.ended) return;
        heardAtMs = performance.now();
        hasSaidSo = false;
      } catch (error) {
        const neverThere = this.options.joinsLate && !this.news && error instanceof NotConnectedError;
        if (!(error instanceof NoDaemonError) || neverThere) throw error;
        if (this.stream.isConnected) heardAtMs = performance.now();
        const absentMs = performance.now() - heardAtMs;
        if (absentMs > PATIENCE_MS) throw error;
        if (absentMs > QUIET_ABSENCE_MS && !hasSaidSo) this.options.say("waiting for the daemon to come back");
        hasSaidSo ||= absentMs > QUIET_ABSENCE_MS;
        this.daemonIsAway = true;
        this.wake();
      }
    }
  }

  /** Returns when the answer ends or breaks off. */
  private async readNews(path: string): Promise<void> {
    const { signal } = this.stopped;
    let hangUp = (): void => {};
    try {
      const response = await this.client.open("GET", path, (request) => {
        hangUp = (): void => void request.destroy();
        signal.addEventListener("abort", hangUp);
        request.end();
      });
      this.daemonIsAway = false;
      createInterface(response)
        .on("error", () => {})
        .on("line", (line) => {
          this.news = JSON.parse(line) as AttachNews;
          // A machine that has lost power does not close its connections.
          if (this.news.ended?.state === "lost") this.stream.leave();
          this.wake();
        });
      await new Promise((resolve) => response.on("close", resolve));
    } finally {
      signal.removeEventListener("abort", hangUp);
    }
  }
}
