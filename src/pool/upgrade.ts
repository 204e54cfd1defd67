// Brings a pool of format 1 up to date. Each part can be cut short and repeated, by any number of daemons at once.
import { type JobInFormat1, jobFromFormat1 } from "../jobs/format-1.js";
import type { JobRecord } from "../jobs/record.js";
import { RefusedError } from "../model/errors.js";
import { groupBy } from "../model/statistics.js";
import { type Etcd, type EtcdEntry, type EtcdStep, putIfAbsent } from "./etcd.js";
import { afterEvent, type Batch, type Charter, type MachineRecord, PATHS, POOL_FORMAT } from "./records.js";
import type { Secret } from "./secret.js";

/** Format 1 kept all jobs where every daemon watched them. */
const OLD_JOBS = "state/jobs/";
const OUTDATED = ["state/summaries/", "state/advice/"];
const READ_TIMEOUT_MS = 20_000;

/** Older daemons could not read what this one writes, and from now on the charter keeps them out. */
export async function upgradeCharter(etcd: Etcd, charter: Charter, revision: number): Promise<void> {
  const alive = (await etcd.readAll(PATHS.alive(""))).entries.map(({ path }) => path.slice(PATHS.alive("").length));
  // Another new daemon may have upgraded the pool and joined it since the charter was read.
  if ((await etcd.read(PATHS.charter)).entry?.revision !== revision) return;
  if (alive.length > 0) {
    throw new RefusedError(
      `An older Fairwarp still runs on ${alive.join(", ")}. To upgrade the pool, end all its daemons with ` +
        "`fairwarp stop`, which leaves their jobs running, and then start the new ones.",
    );
  }
  // A daemon that joins rewrites the charter, so this fails if one has come meanwhile.
  const path = PATHS.charter;
  const writes = [
    { path, value: JSON.stringify({ ...charter, format: POOL_FORMAT }) },
    ...OUTDATED.map((removeAll) => ({ removeAll })),
  ];
  await etcd.commit([{ guards: [{ path, revision }], writes }]);
}

/** Files each batch under its group. The old keys go only once all their copies are written. */
export async function refileOldJobs(etcd: Etcd, secret: Secret): Promise<void> {
  const { entries } = await etcd.readAll(OLD_JOBS, 0, READ_TIMEOUT_MS);
  if (entries.length === 0) return;
  const machines = (await etcd.readAll(PATHS.machine(""))).entries.map(
    ({ value }): MachineRecord => JSON.parse(String(value)),
  );
  const batches = groupBy(entries, ({ path }) => path.slice(OLD_JOBS.length).split("/")[0]!);
  const groups = new Set(machines.map(({ group }) => group));
  const copies = [...batches].flatMap(([batch, own]) => copiesOf(batch, own, machines, groups, secret));
  await etcd.commit([...[...groups].map((group) => putIfAbsent(PATHS.knownGroup(group), "")), ...copies]);
  await etcd.commit([{ guards: [], writes: [{ removeAll: OLD_JOBS }] }]);
}

/** Adds the groups that the batch names to `groups`. A value that the pool did not write is left out, as it always was. */
function copiesOf(
  batch: string,
  entries: readonly EtcdEntry[],
  machines: readonly MachineRecord[],
  groups: Set<number>,
  secret: Secret,
): EtcdStep[] {
  const opened = new Map(
    entries.flatMap(({ path, value }): Array<[string, unknown]> => {
      try {
        return [[path, secret.open(path, value!)]];
      } catch {
        return [];
      }
    }),
  );
  const oldPath = `${OLD_JOBS}${batch}/`;
  const record = opened.get(oldPath) as Batch | undefined;
  if (!record) return [];
  opened.delete(oldPath);

  const filing = { batch, filedUnder: record.group };
  const copy = (path: string, value: Buffer | string): EtcdStep =>
    putIfAbsent(path, value, { path: oldPath, exists: true });
  const sealedCopy = (path: string, value: unknown): EtcdStep => copy(path, secret.seal(path, value));
  const jobs = [...opened.values()].map((old) =>
    afterEvent(jobFromFormat1(old as JobInFormat1) as JobRecord, { kind: "filed", ...filing, version: 1 }),
  );
  const concerned = new Set(
    jobs.flatMap(({ pool }) => [
      pool.group,
      ...machines.flatMap(({ home, machine, group }) =>
        home === pool.owner || machine.name === pool.offeredTo ? group : [],
      ),
    ]),
  );
  for (const group of [record.group, ...concerned]) groups.add(group);
  concerned.delete(record.group);
  return [
    sealedCopy(PATHS.batch(filing), record),
    ...jobs.map((job) => sealedCopy(PATHS.job(filing, job.id), job)),
    ...[...concerned].map((group) => copy(PATHS.guest(group, filing), "")),
  ];
}
