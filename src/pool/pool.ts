import type { Server } from "node:https";
import type { AddressInfo } from "node:net";
import { isLoopback } from "../host/network.js";
import type { Wait } from "../jobs/reasons.js";
import type { JobRecord } from "../jobs/record.js";
import { InputError } from "../model/errors.js";
import type { Lab } from "../queue/lab.js";
import { Documents } from "../store/documents.js";
import { Announcer, describeMachine } from "./announcer.js";
import { Chore } from "./chore.js";
import type { Newcomer } from "./join.js";
import { Lead } from "./lead.js";
import { Machines } from "./machines.js";
import { EtcdUnreachableError, Membership } from "./membership.js";
import { Ownership } from "./ownership.js";
import type { PoolParts } from "./parts.js";
import { answersOf, peerApp } from "./peer-server.js";
import { findOwnAddress, listenForPeers } from "./peer-transport.js";
import { Peers, type Questions } from "./peers.js";
import { PoolLab } from "./pool-lab.js";
import { Rebalancing } from "./rebalancing.js";
import { afterEvent } from "./records.js";
import { RemoteJobs } from "./remote-jobs.js";
import { isProtected, type PoolSettings } from "./settings.js";
import { Steward } from "./steward.js";
import { Submissions } from "./submissions.js";

/** A job that nobody can recall is asked after again this often, in case a machine that knows it has returned. */
const RECALL_EVERY_MS = 2000;

/** This daemon as one of several. It builds the pool's parts and joins them. */
export class Pool {
  readonly lab: Lab;
  private readonly membership: Membership;
  private readonly answers: Questions;
  private readonly peers: Peers;
  private readonly ownership: Ownership;
  private readonly submissions: Submissions;
  private readonly announcer: Announcer;
  private readonly remote: RemoteJobs;
  private readonly lead: Lead;
  private readonly chores: Chore[];
  private readonly unknownIds: Set<string> = new Set();
  private peer: Newcomer["peer"] = { host: "", port: 0 };
  private server: Server | null = null;

  constructor(
    private readonly parts: PoolParts,
    private readonly settings: PoolSettings,
  ) {
    const { config, log, store } = parts;
    this.checkProtection();
    const describeSelf = (): Newcomer => describeMachine(parts, this.peer);
    const membership = new Membership(settings, config.multiUser ? null : process.getuid!(), describeSelf);
    const settlingIn = new Chore(() => this.settleIn(), log);
    const recalling = new Chore(() => this.recallUnknown(), log);
    this.membership = membership;
    this.ownership = new Ownership(parts, membership);
    this.submissions = new Submissions(parts, membership);
    this.announcer = new Announcer(parts, membership, describeSelf);
    this.answers = answersOf(parts, this.ownership, this.announcer);
    this.peers = new Peers(membership, store.idPrefix, this.answers);
    this.lead = new Lead(parts, membership, (ids) => {
      for (const id of ids) this.unknownIds.add(id);
      if (ids.length > 0) recalling.request(RECALL_EVERY_MS);
    });
    this.remote = new RemoteJobs(parts, membership, this.peers, this.lead);
    const { peers, remote, submissions } = this;
    const machines = new Machines(parts, membership, peers, this.announcer);
    this.lab = new PoolLab(parts, { state: membership.state, peers, remote, submissions, machines });
    const periodic = [
      this.announcer,
      new Steward(parts, membership, settings.lostAfterSeconds),
      new Rebalancing(parts, { membership, peers, remote }, settings),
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
    const { parts, settings, membership } = this;
    const host = settings.peerAddress ?? (await findOwnAddress(this.etcdHosts));
    this.server = await listenForPeers(
      host,
      settings.peerPort,
      () => membership.secret?.peerKey,
      peerApp(parts, this.answers),
    );
    this.peer = { host, port: (this.server.address() as AddressInfo).port };
    const properties = new Documents<boolean>(parts.database, "properties");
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
    if (isProtected(this.settings) || !this.parts.config.multiUser) return;
    const danger = "Whoever can write to etcd can run jobs as anyone";
    const remedy = "https:// addresses with --etcd-cert and --etcd-key, or with --etcd-user";
    if (!this.etcdHosts.every(isLoopback)) throw new InputError(`${danger}, so --multi-user needs ${remedy}.`);
    this.parts.log.warn(`${danger}, and every user of this machine can reach loopback. Use ${remedy}.`);
  }

  /** What is left to do after each join, beyond what comparing job by job does. */
  private async settleIn(): Promise<void> {
    const { jobs, dispatcher } = this.parts;
    if (!this.membership.session) return;
    await this.submissions.shareEarlierJobs();
    await this.announcer.shareUsers();
    dispatcher.request();

    // Jobs that ended, and left etcd, while this machine was away.
    const missing = (): JobRecord[] =>
      [...jobs.active.values()].filter((job) => !jobs.isHere(job) && !this.membership.state.jobs.has(job.id));
    if (missing().length > 0) await this.remote.recall([...new Set(missing().map((job) => job.submission.id))]);
    jobs.overwrite(missing().map((job) => afterEvent(job, { kind: "vanished" })));
  }

  private async recallUnknown(): Promise<void> {
    const ids = [...this.unknownIds];
    this.unknownIds.clear();
    await this.remote.recall(ids);
    this.lead.chore.request();
  }
}
