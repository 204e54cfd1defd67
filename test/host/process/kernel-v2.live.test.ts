// A real v2 group, also where it has no controllers: jobs are born inside it, and it is removed after them.
import { existsSync, mkdirSync, readFileSync, rmdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test, vi } from "vitest";
import { need } from "../../support/tools.js";
import { Rig, startOf } from "./rig.js";

const { findDelegation } = vi.hoisted(() => ({ findDelegation: vi.fn() }));
vi.mock("../../../src/host/cpu/delegation.js", () => ({ findDelegation }));

function makeGroup(): { version: 2; path: string; mount: string } | null {
  try {
    const mount = /^\S+ (\S+) cgroup2 /m.exec(readFileSync("/proc/mounts", "utf8"))![1]!;
    const own = /^0::(.*)$/m.exec(readFileSync("/proc/self/cgroup", "utf8"))![1]!;
    const path = join(mount, own, `fairwarp-test-${process.pid}`);
    mkdirSync(path);
    return { version: 2, path, mount };
  } catch {
    return null;
  }
}

test("a job runs in a v2 group of its own, which goes when it does", async (context) => {
  const cgroup = makeGroup();
  need(context, cgroup, "the right to make a v2 cgroup");
  findDelegation.mockReturnValue({ cgroup, controllers: [] });
  const rig = new Rig("cgroup");
  try {
    const job = rig.start(["grep", "^0::", "/proc/self/cgroup"]);
    expect(await job.ended).toMatchObject({ exitCode: 0 });
    const { path } = startOf(job).cgroup!;
    expect(job.log()).toBe(`0::${path.slice(cgroup!.mount.length)}\n`);
    expect(existsSync(dirname(path))).toBe(false);
  } finally {
    await rig.dispose();
    rmdirSync(cgroup!.path);
  }
});
