import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { readLog } from "../../src/host/job-log.js";
import {
  isNetworkFilesystem,
  lockFile,
  lookupUser,
  lookupUserAsync,
  memoryCapacityBytes,
  peerCredentials,
} from "../../src/host/system.js";
import { scratchFolder } from "../support/scratch.js";
import { plainV2, writeFiles } from "./process/plain-cgroups.js";

const folder = scratchFolder();

test("the kernel names a socket's peer", async () => {
  const server = createServer().listen(join(folder, "socket"));
  const client = connect(join(folder, "socket"));
  const [socket] = await once(server, "connection");
  expect(peerCredentials(socket)).toEqual({ pid: process.pid, uid: process.getuid!(), gid: process.getgid!() });
  socket.destroy();
  expect(() => peerCredentials(socket)).toThrow();
  client.destroy();
  server.close();
});

test("many lookups at once each get their own answer", async () => {
  const keys = [0, "root", 1, 2, 0, 3, "no such user", 2 ** 32];
  expect(await Promise.all(keys.map(lookupUserAsync))).toEqual(keys.map(lookupUser));
});

test("a user is found by name or number, and nothing else passes for root", () => {
  expect(lookupUser("root")).toEqual(lookupUser(0));
  expect(lookupUser(0)).toMatchObject({ name: "root", uid: 0, groups: expect.arrayContaining(["root"]) });
  for (const other of ["0", "root\0x", "", 2 ** 32, 0.5, Number.NaN]) expect(lookupUser(other)).toBeNull();
});

test("a lock has one holder at a time", () => {
  const path = join(folder, "lock");
  const release = lockFile(path)!;
  expect(lockFile(path)).toBeNull();
  release();
  lockFile(path)!();
});

test("memory capacity is the tightest limit above us", () => {
  expect(memoryCapacityBytes(plainV2(folder, { "memory.max": "4096\n", "unit/memory.max": "max\n" }))).toBe(4096);
});

test("memory capacity follows the jobs into the cgroup that FAIRWARP_CGROUP names", ({ onTestFinished }) => {
  vi.stubEnv("FAIRWARP_CGROUP", "jobs");
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(
    memoryCapacityBytes(plainV2(join(folder, "named"), { "unit/memory.max": "4096\n", "jobs/memory.max": "8192\n" })),
  ).toBe(8192);
});

test("a path that is not there yet is judged by its parent", () => {
  expect(isNetworkFilesystem("/proc/no/such")).toBe(false);
});

test("a log is read across segments, up to a gap, past it, and from its end", () => {
  const log = join(folder, "log");
  const read = (from: number, most: number) => {
    const { bytes, offset, nextOffset } = readLog(log, from, most);
    return [bytes.toString(), offset, nextOffset];
  };
  expect(read(0, 9)).toEqual(["", 0, 0]);
  writeFiles(log, { "0.v1.log": "abc", "3.v1.log": "def", "20.v1.log": "xyz" });
  expect(read(1, 99)).toEqual(["bcdef", 1, 6]);
  expect(read(1, 3)).toEqual(["bcd", 1, 4]);
  expect(read(6, 2)).toEqual(["xy", 20, 22]);
  expect(read(-2, 99)).toEqual(["yz", 21, 23]);
  expect(read(23, 99)).toEqual(["", 23, 23]);
});
