import { Etcd3, type ICompare, type IKeyValue, type IOptions, type IRequestOp, Range, type Watcher } from "etcd3";
import {
  CALL_TIMEOUT_MS,
  type Etcd,
  type EtcdEntry,
  type EtcdListing,
  type EtcdStep,
  type Guard,
  type Lease,
  transactionsOf,
  type Write,
} from "./etcd.js";
import { type PoolSettings, readSettingFile } from "./settings.js";

export function clientOptions(settings: PoolSettings): IOptions {
  const { etcd, etcdCa, etcdCert, etcdKey, etcdUser, etcdPasswordFile } = settings;
  const [rootCertificate, certChain, privateKey] = [etcdCa, etcdCert, etcdKey].map(readSettingFile);
  return {
    hosts: etcd,
    // With no CA of its own, gRPC trusts the system's.
    credentials: (rootCertificate ?? certChain) && { rootCertificate: rootCertificate!, certChain, privateKey },
    auth: etcdUser ? { username: etcdUser, password: String(readSettingFile(etcdPasswordFile)).trim() } : undefined,
    grpcOptions: {
      "grpc.max_receive_message_length": -1,
      "grpc.enable_http_proxy": 0,
      "grpc.use_local_subchannel_pool": 1,
    },
    defaultCallOptions: ({ isStream }) => (isStream ? {} : { deadline: Date.now() + CALL_TIMEOUT_MS }),
  };
}

/** A real etcd, over gRPC. */
export class EtcdClient implements Etcd {
  private readonly client: Etcd3;
  private readonly watchers: Set<Watcher> = new Set();

  private constructor(
    options: IOptions,
    private readonly prefix: string,
  ) {
    this.client = new Etcd3(options);
  }

  /**
   * Keeps the member that is first to answer a read. Given them all, the client would take them in turn, and wait out
   * every call to one whose machine has dropped off the network.
   */
  static async connect(options: IOptions, prefix: string): Promise<Etcd> {
    const members = [options.hosts].flat().map((hosts) => new EtcdClient({ ...options, hosts }, prefix));
    let chosen: Etcd | undefined;
    try {
      chosen = await Promise.any(members.map((member) => member.read("").then(() => member)));
      return chosen;
    } catch (error) {
      throw (error as AggregateError).errors[0];
    } finally {
      for (const member of members) if (member !== chosen) member.close();
    }
  }

  async read(path: string): Promise<{ entry: EtcdEntry | null; revision: number }> {
    const { kvs, header } = await this.client.kv.range({ key: this.keyOf(path) });
    return { entry: kvs[0] ? this.entryOf(kvs[0]) : null, revision: Number(header.revision) };
  }

  async readAll(path: string, afterRevision: number = 0, timeoutMs: number = CALL_TIMEOUT_MS): Promise<EtcdListing> {
    const { kvs, count, header } = await this.client.kv.range(
      { ...this.rangeOf(path), min_mod_revision: afterRevision + 1 },
      { deadline: Date.now() + timeoutMs },
    );
    const entries = kvs.map((pair) => this.entryOf(pair)).sort((a, b) => a.createdRevision - b.createdRevision);
    return { entries, keyCount: Number(count), revision: Number(header.revision) };
  }

  async commit(steps: readonly EtcdStep[]): Promise<Array<number | null>> {
    const revisions: Array<number | null> = [];
    for (const transaction of transactionsOf(steps)) {
      const success = transaction.map(({ guards, writes }) => ({
        request_txn: {
          compare: guards.map((guard) => this.comparisonOf(guard)),
          success: writes.map((write) => this.operationOf(write)),
        },
      }));
      const { responses, header } = await this.client.kv.txn({ success });
      revisions.push(...responses.map(({ response_txn }) => (response_txn.succeeded ? Number(header.revision) : null)));
    }
    return revisions;
  }

  async lease(seconds: number, lost: (error: Error) => void): Promise<Lease> {
    const lease = this.client.lease(seconds).on("lost", lost);
    return { id: await lease.grant(), release: () => lease.release(), revoke: () => lease.revoke() };
  }

  watch(
    path: string,
    afterRevision: number,
    changed: (entries: EtcdEntry[]) => void,
    broken: (error: Error) => void,
  ): () => void {
    const watcher = this.client
      .watch()
      .prefix(this.keyOf(path))
      .startRevision(String(afterRevision + 1))
      .watcher();
    this.watchers.add(watcher);
    watcher
      .on("data", ({ events }) => changed(events.map(({ type, kv }) => this.entryOf(kv, String(type) === "Delete"))))
      .on("disconnected", broken)
      .on("error", broken);
    return () => {
      watcher.removeAllListeners("data");
      if (this.watchers.delete(watcher)) watcher.cancel().catch(() => {});
    };
  }

  close(): void {
    // This may be called from a watcher's own event, in the middle of the client's handling of it.
    setImmediate(() => {
      for (const watcher of this.watchers) watcher.cancel().catch(() => {});
      this.watchers.clear();
      this.client.close();
    });
  }

  private keyOf(path: string): Buffer {
    return Buffer.from(this.prefix + path);
  }

  private rangeOf(path: string): { key: Buffer; range_end: Buffer } {
    const { start, end } = Range.prefix(this.keyOf(path));
    return { key: start, range_end: end };
  }

  private entryOf({ key, value, mod_revision, create_revision }: IKeyValue, deleted: boolean = false): EtcdEntry {
    return {
      path: key.toString().slice(this.prefix.length),
      value: deleted ? null : value,
      revision: Number(mod_revision),
      createdRevision: Number(create_revision),
    };
  }

  private comparisonOf(guard: Guard): ICompare {
    const key = this.keyOf(guard.path);
    if ("exists" in guard) return { key, target: "Version", result: "Greater", version: 0 };
    if ("revision" in guard) return { key, target: "Mod", result: "Equal", mod_revision: guard.revision };
    return { key, target: "Create", result: "Equal", create_revision: guard.createdRevision };
  }

  private operationOf(write: Write): IRequestOp {
    if ("remove" in write) return { request_delete_range: { key: this.keyOf(write.remove) } };
    if ("removeAll" in write) return { request_delete_range: this.rangeOf(write.removeAll) };
    return { request_put: { key: this.keyOf(write.path), value: Buffer.from(write.value), lease: write.lease } };
  }
}
