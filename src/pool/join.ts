// The steps by which a daemon enters its pool, each time that it connects.
import { randomBytes } from "node:crypto";
import { RefusedError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { assignGroups } from "../schedule/hierarchy/groups.js";
import { type PoolClock, sleep } from "./clock.js";
import { type Etcd, type EtcdEntry, putIfAbsent, type Write } from "./etcd.js";
import { type Charter, type MachineRecord, PATHS, POOL_FORMAT } from "./records.js";
import { Secret } from "./secret.js";
import type { PoolSettings } from "./settings.js";
import { refileOldJobs, upgradeCharter } from "./upgrade.js";

const KEY_BYTES = 32;
const LONGEST_RACE_PAUSE_MS = 100;

export type Newcomer = Omit<MachineRecord, "group">;

/** Founds the pool if there is none, and checks that this daemon belongs in it. */
export async function agreeOnCharter(
  etcd: Etcd,
  uid: number | null,
  ownKey: Buffer | undefined,
  clock: PoolClock,
): Promise<{ charter: Charter; secret: Secret }> {
  const { entry } = await etcd.read(PATHS.charter);
  if (!entry) {
    const key = ownKey ?? randomBytes(KEY_BYTES);
    const keyFingerprint = new Secret(key).fingerprint;
    const charter: Charter = {
      format: POOL_FORMAT,
      uid,
      key: ownKey ? null : key.toString("base64"),
      keyFingerprint,
      foundedAtMs: clock.wallMs(),
    };
    await etcd.commit([putIfAbsent(PATHS.charter, JSON.stringify(charter))]);
    return agreeOnCharter(etcd, uid, ownKey, clock);
  }

  const charter: Charter = JSON.parse(String(entry.value));
  if (charter.format > POOL_FORMAT) {
    throw new RefusedError(
      `The pool's format is ${charter.format}, and this Fairwarp reads up to ${POOL_FORMAT}. Upgrade Fairwarp.`,
    );
  }
  if (charter.uid !== uid) {
    const remedy = charter.uid === null ? "multi-user, so give --multi-user" : `the own pool of uid ${charter.uid}`;
    throw new RefusedError(`The pool in this etcd is ${remedy}. For another pool, choose another --etcd-prefix.`);
  }
  const secret = new Secret(ownKey ?? Buffer.from(charter.key ?? "", "base64"));
  if (secret.fingerprint === charter.keyFingerprint) {
    if (charter.format < POOL_FORMAT) {
      await upgradeCharter(etcd, charter, entry.revision);
      return agreeOnCharter(etcd, uid, ownKey, clock);
    }
    await refileOldJobs(etcd, secret);
    return { charter, secret };
  }
  throw new RefusedError(
    charter.key === null
      ? "The pool has a key of its own. Give --pool-key a copy of the file that its other daemons use."
      : "The pool was founded without --pool-key. Leave that out, or found another under a new --etcd-prefix.",
  );
}

/** Takes the machine's name under the lease, and returns its group. A restarted daemon does not wait for its old one. */
export async function enrol(
  etcd: Etcd,
  newcomer: Newcomer,
  lease: string,
  settings: PoolSettings,
  clock: PoolClock,
): Promise<number> {
  const { name } = newcomer.machine;
  for (;;) {
    // Every change of membership rewrites the charter, so that two cannot be decided on the same view.
    const charter = (await etcd.read(PATHS.charter)).entry!;
    const [machines, alive] = await Promise.all([
      readByName(etcd, PATHS.machine("")),
      readByName(etcd, PATHS.alive("")),
    ]);
    const records = new Map(
      [...machines].map(([key, { value }]): [string, MachineRecord] => [key, JSON.parse(String(value))]),
    );
    const writes: Write[] = [{ path: PATHS.charter, value: charter.value! }];

    for (const [other, { home }] of records) {
      if ((other === name) === (home === newcomer.home)) continue;
      if (alive.has(other)) {
        throw new RefusedError(
          other === name
            ? `Another machine of the pool is called ${quoted(name)}. Choose a name with --node.`
            : `The pool's ${quoted(other)} has this same home, or a copy of it. Give each machine a home of its own.`,
        );
      }
      if (other !== name) writes.push({ remove: PATHS.machine(other) });
    }
    const groups = new Map([...records].map(([other, { group }]) => [other, group]));
    const group =
      settings.group ??
      groups.get(name) ??
      assignGroups([...groups.keys(), name], groups, settings.groupSize).get(name)!;
    writes.push(
      { path: PATHS.machine(name), value: JSON.stringify({ ...newcomer, group }) },
      { path: PATHS.alive(name), value: newcomer.home, lease },
    );
    if (![...groups.values()].includes(group)) writes.push({ path: PATHS.knownGroup(group), value: "" });

    const [written] = await etcd.commit([{ guards: [{ path: PATHS.charter, revision: charter.revision }], writes }]);
    if (written) return group;
    await sleep(clock, clock.random() * LONGEST_RACE_PAUSE_MS);
  }
}

async function readByName(etcd: Etcd, folder: string): Promise<Map<string, EtcdEntry>> {
  return new Map((await etcd.readAll(folder)).entries.map((entry) => [entry.path.slice(folder.length), entry]));
}
