import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, test as plainTest } from "vitest";
import { inheritanceOf } from "../../src/host/inheritance.js";
import { cliForOtherUsers } from "../support/installed-copy.js";
import { CLI, Lab, type LabOptions } from "../support/lab.js";
import { need } from "../support/tools.js";

const isRoot = process.getuid!() === 0;
/** No account has this id. */
const THROWAWAY = { uid: 61_015, gid: 61_015 };

const lab = new Lab();
beforeAll(() => lab.serve());
afterAll(() => lab.close());

/** A test can also ask for a lab with no daemon yet. */
const test = plainTest.extend<{ ownLab: Lab }>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's needs from this pattern
  ownLab: async ({}, use) => {
    const ownLab = new Lab();
    await use(ownLab);
    await ownLab.close();
  },
});

/** Runs a script in which `$fairwarp` is the command as a user's PATH would find it, and returns its output as latin1. */
async function inShell(lab: Lab, script: string, { cli = CLI, uid, gid }: LabOptions = {}): Promise<string> {
  const env = { PATH: process.env.PATH, FAIRWARP_HOME: lab.home, fairwarp: cli };
  const options = { cwd: lab.work, env, encoding: "latin1", uid, gid } as const;
  const { stdout, stderr } = await promisify(execFile)(
    "bash",
    ["--norc", "-ec", `exec </dev/null; ${script}`],
    options,
  );
  if (stderr) throw new Error(stderr);
  return stdout;
}

describe.concurrent("a job starts as it would in the submitter's shell", () => {
  test("with its limits, nice value, functions and oddly named variables", async ({ expect }) => {
    const show = `bash -c 'cat /proc/self/limits; nice; greet; printenv odd.name'`;
    const setUp = "ulimit -Ss 65536; ulimit -Sn 777; ulimit -Hn 900; greet() { echo hello; }; export -f greet";
    const through = (words: string) => inShell(lab, `${setUp}; exec nice -n 3 env odd.name=1 ${words} ${show}`);
    const [bare, asJob] = await Promise.all([through(""), through("$fairwarp run --")]);
    expect(bare).toMatch(/open files +777 /);
    expect(asJob).toBe(bare);
    expect(await inShell(lab, "ulimit -Sn 777; node $fairwarp run -- sh -c 'ulimit -Sn'; true")).toBe("777\n");
  });

  test("but with no more than its owner could set", async ({ ownLab: lab, expect, skip }) => {
    need({ skip }, isRoot, "root");
    const cli = cliForOtherUsers(lab.root);
    await lab.serve(["--multi-user"], { cli });
    const command = ["sh", "-c", "ulimit -Sn; ulimit -Hn; nice"];
    const greedy = {
      command,
      cwd: lab.work,
      output: "granted",
      nice: -10,
      limits: { nofile: { soft: null, hard: null } },
    };
    lab.write(
      "post.cjs",
      `const options = { socketPath: process.argv[2], method: "POST", path: "/api/v1/jobs" };
      require("http").request(options, (answer) => answer.pipe(process.stdout))
        .setHeader("content-type", "application/json").end(${JSON.stringify(JSON.stringify({ jobs: [greedy] }))});`,
    );
    const answer = await inShell(lab, `ulimit -n 500; nice -n 2 node post.cjs ${lab.api.home.socket}`, THROWAWAY);
    await lab.ended(JSON.parse(answer)[0].id);
    expect(lab.read("granted")).toBe(`500\n500\n${inheritanceOf("self")!.nice + 2}\n`);
  });

  test("whatever the circumstances of the client that started the daemon", async ({ ownLab: lab, expect }) => {
    const user = isRoot ? { ...THROWAWAY, cli: cliForOtherUsers(lab.root) } : {};
    const show = "sh -c 'nice; nproc; ulimit -Hn; ulimit -Sf'";
    const output = await inShell(
      lab,
      `cpu=$(taskset -cp $$ | grep -o ': [0-9]*' | cut -c3-)
      (exec 40>lock; flock 40; ulimit -n 300; ulimit -Sf 50; nice -n 19 taskset -c $cpu $fairwarp submit -- sleep 60 >first)
      flock -n lock true
      $fairwarp run -- ${show}; echo; ${show}`,
      user,
    );
    const [asJob, bare] = output.split("\n\n");
    expect(`${asJob}\n`).toBe(bare);
    const first = await lab.reaches(lab.read("first").trim(), "running");
    expect(inheritanceOf(first.pid!)).toMatchObject({ nice: 19, limits: { nofile: { hard: 300 } } });
  });

  test("with every word and path byte for byte", async ({ expect }) => {
    const output = await inShell(
      lab,
      `b=$'\\xff\\xe9'; mkdir -p "top$b/in$b"; cd "top$b"
      id=$($fairwarp submit -W -J "n$b" -D "in$b" -o "%x-$b" --export "ALL,V=$b" --wrap "echo $b \\$V \\\${PWD##*/top}")
      cat "in$b/n$b-$b"; $fairwarp logs $id
      printf '#!/bin/sh\\necho "$1 \${SLURM_SUBMIT_DIR##*/}"\\n' >"s$b.sh"
      $fairwarp submit -W -o out "s$b.sh" "$b" >/dev/null; cat out`,
    );
    expect(output.replaceAll("\xff\xe9", "B")).toBe("B B B/inB\nB B B/inB\nB topB\n");
  });

  test("with as many threads as its ceiling allows", async ({ expect }) => {
    const job = await lab.ended(await lab.submit("echo $OMP_NUM_THREADS; nproc", { maxCpus: 0.5, output: "out" }));
    expect([job.exitCode, lab.read("out")]).toEqual([0, "1\n1\n"]);
  });
});

describe.concurrent("a job's own output says what happened", () => {
  test("at a time limit, to what a script left running, and when it could not start", async ({ expect }) => {
    const ids = await Promise.all([
      lab.submit("echo begun; exec sleep 60", { timeLimitSeconds: 1, output: "late" }),
      lab.submit("nohup sleep 60 &", { output: "left" }),
      lab.submit("", { command: ["no-such-program"], output: "missing" }),
    ]);
    await Promise.all(ids.map((id) => lab.ended(id)));
    expect(lab.read("late")).toMatch(/^begun\nfairwarp: The job is being ended\. It reached its time limit of 1.*\n$/);
    expect(lab.read("left")).toMatch(/^fairwarp: .* left running is being ended: sleep\. .*`wait`\.\n$/);
    expect(lab.read("missing")).toMatch(/^fairwarp: Cannot run "no-such-program": not found/);
  });
});
