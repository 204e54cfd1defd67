import type { Wait } from "../jobs/reasons.js";
import type { Lab } from "../queue/lab.js";
import { Documents } from "../store/documents.js";
import { Announcer, describeMachine } from "./announcer.js";
import { answersOf } from "./answers.js";
import type { Chore } from "./chore.js";
import { Digests } from "./digests.js";
import { Following } from "./following.js";
import { GangParts } from "./gang-parts.js";
import { GangWatch } from "./gang-watch.js";
import { GroupQueue } from "./group-queue.js";
import type { Newcomer } from "./join.js";
import { Lead } from "./lead.js";
import { Lookup } from "./lookup.js";
import { Machines } from "./machines.js";
import { EtcdUnreachableError, Membership } from "./membership.js";
import { Ownership } from "./ownership.js";
import { Pacing } from "./pacing.js";
import type { PoolParts, RoleParts } from "./parts.js";
import { Peers } from "./peers.js";
import { PoolLab } from "./pool-lab.js";
import { Rebalancing } from "./rebalancing.js";
import { RemoteJobs } from "./remote-jobs.js";
import type { PoolSettings } from "./settings.js";
import { SettlingIn } from "./settling-in.js";
import { Steward } from "./steward.js";
import { Submissions } from "./submissions.js";
import { type PoolSurroundings, realSurroundings } from "./surroundings.js";
import { Witness } from "./witness.js";

/** This daemon as one of several. It builds the pool's roles and joins them. */
export class Pool {
  readonly lab: Lab;
  readonly membership: Membership;
  private readonly peers: Peers;
  private readonly ownership: Ownership;
  private readonly queue: GroupQueue;
  private readonly gangWatch: GangWatch;
  private readonly chores: Chore[];
  private readonly properties: Documents<boolean>;
  private peer: Newcomer["peer"] = { host: "", port: 0 };

  constructor(
    machineParts: PoolParts,
    settings: PoolSettings,
    { clock, connect, network }: PoolSurroundings = realSurroundings(machineParts, settings),
  ) {
    const parts: RoleParts = { ...machineParts, clock };
    const { config, log, store } = parts;
    const witness = new Witness(parts, settings.etcdPrefix);
    const describeSelf = (): Newcomer => describeMachine(parts, this.peer, witness.epoch);
    const membership: Membership = new Membership(settings, {
      clock,
      connect,
      uid: config.multiUser ? null : process.getuid!(),
      describeSelf,
      checkContinuity: (etcd, charter) => witness.check(etcd, charter, membership.state),
    });
    const { state } = membership;
    const peers = new Peers(membership, store.idPrefix, network);
    const digests = new Digests(parts, membership);
    const announcer = new Announcer(parts, membership, digests, describeSelf);
    const following = new Following(parts, membership, settings.lostAfterSeconds);
    const lookup = new Lookup(parts, membership, peers, following);
    const ownership = new Ownership(parts, membership, peers);
    const queue = new GroupQueue(parts, state, digests);
    const submissions = new Submissions(parts, membership, following);
    const remote = new RemoteJobs(parts, membership, peers);
    const machines = new Machines(parts, membership, peers, announcer);
    const roles = { membership, state, peers, digests, announcer, following, lookup, ownership, queue, submissions };
    const pacing = new Pacing(parts, state, peers);
    this.gangWatch = new GangWatch(parts, membership, ownership, settings.lostAfterSeconds);
    peers.answers = answersOf(parts, { ...roles, remote, pacing });
    this.lab = new PoolLab(parts, { ...roles, remote, machines });

    const workers = [
      announcer,
      digests,
      following,
      lookup,
      pacing,
      this.gangWatch,
      new GangParts(parts, roles),
      new Lead(parts, { ...roles, askAfter: (ids) => lookup.askAfter(ids) }),
      new Steward(parts, membership, settings.lostAfterSeconds),
      new Rebalancing(parts, { membership, peers, remote }, settings),
    ];
    this.chores = [...workers.map(({ chore }) => chore), ...new SettlingIn(parts, { ...roles, witness }).chores];
    [this.membership, this.peers, this.ownership, this.queue] = [membership, peers, ownership, queue];
    this.properties = new Documents(parts.database, "properties");

    state.on("unreadable", (path) => log.warn({ path }, "ignored a value in etcd that the pool did not write"));
    membership.on("problem", (problem) => log.warn({ problem }, "out of the pool for now; running jobs carry on"));
    membership.on("joined", () => log.info("joined the pool"));
  }

  /** A machine that has been in a pool before starts without etcd too, since it has jobs to look after. */
  async start(): Promise<void> {
    this.gangWatch.review();
    this.peer = await this.peers.listen();
    try {
      await this.membership.join();
      this.properties.set("hasJoinedPool", true);
    } catch (error) {
      if (!(error instanceof EtcdUnreachableError && this.properties.get("hasJoinedPool"))) throw error;
    }
  }

  waitOf(id: string): Wait | null {
    return this.queue.waitOf(id);
  }

  async close(): Promise<void> {
    for (const chore of this.chores) chore.close();
    await this.ownership.close();
    await this.membership.close();
    this.peers.close();
  }
}
