import { isLoopback } from "../host/network.js";
import { InputError } from "../model/errors.js";
import { type PoolClock, SYSTEM_CLOCK } from "./clock.js";
import type { Etcd } from "./etcd.js";
import { clientOptions, EtcdClient } from "./etcd-client.js";
import { HttpsNetwork } from "./https-network.js";
import type { PoolParts } from "./parts.js";
import type { PeerNetwork } from "./peers.js";
import { etcdHostsOf, isProtected, type PoolSettings } from "./settings.js";

/** All that a pool's daemon meets outside its own machine. A simulation gives it others. */
export interface PoolSurroundings {
  clock: PoolClock;
  connect(): Promise<Etcd>;
  network: PeerNetwork;
}

export function realSurroundings(parts: PoolParts, settings: PoolSettings): PoolSurroundings {
  if (!isProtected(settings) && parts.config.multiUser) {
    const danger = "Whoever can write to etcd can run jobs as anyone";
    const remedy = "https:// addresses with --etcd-cert and --etcd-key, or with --etcd-user";
    if (!etcdHostsOf(settings).every(isLoopback)) throw new InputError(`${danger}, so --multi-user needs ${remedy}.`);
    parts.log.warn(`${danger}, and every user of this machine can reach loopback. Use ${remedy}.`);
  }
  const options = clientOptions(settings);
  return {
    clock: SYSTEM_CLOCK,
    connect: () => EtcdClient.connect(options, settings.etcdPrefix),
    network: new HttpsNetwork(parts, settings),
  };
}
