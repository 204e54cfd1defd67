import type { Server } from "node:https";
import type { AddressInfo } from "node:net";
import type { Newcomer } from "../../cluster/join.js";
import { EtcdUnreachableError, Membership } from "../../cluster/membership.js";
import { findOwnAddress, listenForPeers } from "../../cluster/peers.js";
import { isProtected, type PoolSettings } from "../../cluster/settings.js";
import { isLoopback } from "../../host/network.js";
import { InputError } from "../../model/errors.js";
import { Documents } from "../../store/documents.js";
import type { JobRecord } from "../../store/records.js";
import type { Access, Call, Route } from "../api/route.js";
import type { Wait } from "../proposal.js";
import type { Services } from "../services.js";
import { Announcer, describeMachine } from "./announcer.js";
import { Chore } from "./chore.js";
import { jobHandlers } from "./job-handlers.js";
import { labHandlers } from "./lab-handlers.js";
import { Lead } from "./lead.js";
import { Ownership } from "./ownership.js";
import { peerApp } from "./peer-routes.js";
import { Peers } from "./peers.js";
import { Rebalancing } from "./rebalancing.js";
import { RemoteJobs } from "./remote-jobs.js";
import { Steward } from "./steward.js";
import { Submissions } from "./submissions.js";

/** A job that nobody can recall is asked after again this often, in case a machine that knows it has returned. */
const RECALL_EVERY_MS = 2000;

export type HandlerCall = Call<Access, unknown, unknown>;
/** Stands in for a route, and may call on the route itself for this machine's part. */
export type Handler = (call: HandlerCall, local: Route) => unknown;

/** This daemon as one of several. It builds the pool's parts and joins them. */
export class Pool {
  readonly membership: Membership;
  readonly peers: Peers;
  readonly ownership: Ownership;
  readonly submissions: Submissions;
  readonly announcer: Announcer;
  readonly remote: RemoteJobs;
  /** By route name. */
  readonly handlers: Record<string, Handler>;
  private readonly lead: Lead;
  private readonly chores: Chore[];
  private readonly unknownIds: Set<string> = new Set();
  private peer: Newcomer["peer"] = { host: "", port: 0 };
  private server: Server | null = null;

  constructor(
    readonly services: Services,
    private readonly settings: PoolSettings,
  ) {
    const { config, log, store } = services;
    this.checkProtection();
    const describeSelf = (): Newcomer => describeMachine(services, this.peer);
    const membership = new Membership(settings, config.multiUser ? null : process.getuid!(), describeSelf);
    const settlingIn = new Chore(() => this.settleIn(), log);
    const recalling = new Chore(() => this.recallUnknown(), log);
    this.membership = membership;
    this.peers = new Peers(membership, store.idPrefix);
    this.ownership = new Ownership(services, membership);
    this.submissions = new Submissions(services, membership);
    this.announcer = new Announcer(services, membership, describeSelf);
    this.lead = new Lead(services, membership, (id) => {
      this.unknownIds.add(id);
      recalling.request(RECALL_EVERY_MS);
    });
    this.remote = new RemoteJobs(services, membership, this.peers, this.lead);
    this.handlers = { ...jobHandlers(this), ...labHandlers(this) };
    const periodic = [
      this.announcer,
      new Steward(services, membership, settings.lostAfterSeconds),
      new Rebalancing(this, settings),
    ];
    this.chores = [settlingIn, recalling, this.lead.chore, ...periodic.map(({ chore }) => chore)];

    membership.state.on("change", (change) => {
      this.announcer.absorb(change);
      this.ownership.absorb(change.jobIds);
      this.lead.chore.request();
    });
    membership.state.on("unreadable", (path) =>
      log.warn({ path }, "ignored a value in etcd that the pool did not write"),
    );
    membership.on("problem", (problem) => log.warn({ problem }, "out of the pool for now; running jobs carry on"));
    membership.on("joined", () => {
      log.info("joined the pool");
      settlingIn.request();
    });
  }

  /** A machine that has been in a pool before starts without etcd too, since it has jobs to look after. */
  async start(): Promise<void> {
    const { services, settings, membership } = this;
    const host = settings.peerAddress ?? (await findOwnAddress(this.etcdHosts));
    this.server = await listenForPeers(
      host,
      settings.peerPort,
      () => membership.secret?.peerKey,
      peerApp(services, this.announcer),
    );
    this.peer = { host, port: (this.server.address() as AddressInfo).port };
    const properties = new Documents<boolean>(services.database, "properties");
    try {
      await membership.join();
      properties.set("hasJoinedPool", true);
    } catch (error) {
      if (!(error instanceof EtcdUnreachableError && properties.get("hasJoinedPool"))) throw error;
    }
  }

  waitOf(id: string): Wait | null {
    return this.lead.waitOf(id);
  }

  async close(): Promise<void> {
    for (const chore of this.chores) chore.close();
    await this.ownership.close();
    await this.membership.close();
    this.peers.close();
    this.server?.close().closeAllConnections();
  }

  private get etcdHosts(): string[] {
    return this.settings.etcd.map((url) => new URL(url).hostname.replace(/^\[|\]$/g, ""));
  }

  private checkProtection(): void {
    if (isProtected(this.settings) || !this.services.config.multiUser) return;
    const danger = "Whoever can write to etcd can run jobs as anyone";
    const remedy = "https:// addresses with --etcd-cert and --etcd-key, or with --etcd-user";
    if (!this.etcdHosts.every(isLoopback)) throw new InputError(`${danger}, so --multi-user needs ${remedy}.`);
    this.services.log.warn(`${danger}, and every user of this machine can reach loopback. Use ${remedy}.`);
  }

  /** What is left to do after each join, beyond what comparing job by job does. */
  private async settleIn(): Promise<void> {
    const { jobs, dispatcher } = this.services;
    if (!this.membership.session) return;
    await this.submissions.shareEarlierJobs();
    await this.announcer.shareUsers();
    dispatcher.request();

    // Jobs that ended, and left etcd, while this machine was away.
    const missing = (): JobRecord[] =>
      jobs.unfinished().filter((job) => !jobs.isHere(job) && !this.membership.state.jobs.has(job.id));
    if (missing().length > 0) await this.remote.recall([...new Set(missing().map((job) => job.submission.id))]);
    const reason = "It left the pool while this machine was away, and no machine that is up knows how.";
    jobs.overwrite(missing().map((job) => ({ ...job, state: "lost", reason, run: null, endedAtMs: Date.now() })));
  }

  private async recallUnknown(): Promise<void> {
    const ids = [...this.unknownIds];
    this.unknownIds.clear();
    await this.remote.recall(ids);
    this.lead.chore.request();
  }
}
