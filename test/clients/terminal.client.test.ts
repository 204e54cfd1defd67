import { expect, test } from "vitest";
import type { Job } from "../../src/model/job.js";
import { EtcdPool } from "../support/etcd.js";
import { CLI, Lab, processState, until } from "../support/lab.js";
import { Screen } from "../support/screen.js";
import { needPrograms, needPythonLibrary, TEST_PYTHON } from "../support/tools.js";

const INSIDE = /inside\$$/;
const OUTSIDE = /outside\$$/;
const MODES = ["alternate_on", "cursor_flag", "mouse_any_flag", "keypad_cursor_flag"];
const AS_FOUND = "0 1 0 0";

/** The tests run side by side and restart their daemons, so each has its own. */
async function openLab(context) {
  const lab = new Lab();
  context.onTestFinished(() => lab.close());
  return lab.serve();
}

async function openScreen(context, lab: Lab, columns?: number, rows?: number) {
  needPrograms(context, "tmux");
  const screen = new Screen();
  context.onTestFinished(() => screen.close());
  return screen.open(lab, columns, rows);
}

async function openShell(context) {
  const lab = await openLab(context);
  const screen = await openScreen(context, lab);
  await screen.enter("fw shell");
  await screen.shows(INSIDE);
  const { id } = await lab.api.get<Job>("/jobs/last");
  return { lab, screen, id };
}

/** An upgrade, with something done while there is no daemon. */
async function restart(lab: Lab, meanwhile: () => Promise<unknown>) {
  await lab.ok(["stop"]);
  await meanwhile();
  await lab.restart();
}

async function logOut(lab: Lab, screen: Screen, id: string) {
  await screen.shows(INSIDE);
  await screen.enter("exit 0");
  await screen.shows(OUTSIDE);
  expect(await lab.ended(id)).toMatchObject({ state: "completed" });
}

test.concurrent("bash has job control, line editing and the window's size", async (context) => {
  const { lab, screen, id } = await openShell(context);
  await screen.enter("echo job $FAIRWARP_JOB_ID size $(stty size); shopt -q login_shell && cat -n");
  await screen.enter("é");
  await screen.shows(new RegExp(`job ${id} size 30 100.*1\\s+é`, "s"));
  await screen.press("C-z");
  await screen.shows(/Stopped +cat -n\ninside\$$/);
  await restart(lab, async () => {
    await screen.enter("fg");
    await screen.enter("second");
    await screen.shows(/2\s+second/);
  });
  await screen.press("C-c");
  await screen.shows(INSIDE);
  await screen.resize(120, 40);
  await screen.press("cho status $?", "C-a", "e", "Enter");
  await screen.shows("status 130");
  await screen.enter("until [ $(tput cols) = 120 ]; do sleep 0.1; done; stty size");
  await screen.shows("40 120");
  await screen.enter("exit 7");
  await screen.shows(OUTSIDE);
  await screen.enter("echo status $?");
  await screen.shows("status 7");
});

test.concurrent("vim edits a file, and is drawn afresh in another window", async (context) => {
  needPrograms(context, "vim");
  const { lab, screen, id } = await openShell(context);
  await screen.enter("vim -u NONE -N -c 'set ruler showmode' notes");
  await screen.shows("All");
  await screen.enter("ibefore");
  await restart(lab, async () => {
    await screen.enter("during");
    await screen.shows(/^before\nduring\n\n~/);
  });
  const other = await openScreen(context, lab, 60, 12);
  await other.enter(`fw attach ${id}`);
  await other.shows(/^before\nduring\n\n(~\n){8}-- INSERT -- +3,1 +All$/);
  await screen.shows(/attached from elsewhere.*outside\$$/s);
  expect(await screen.state(...MODES)).toBe(AS_FOUND);
  await other.press("after", "Escape");
  await other.enter(":wq");
  await logOut(lab, other, id);
  expect(lab.read("notes")).toBe("before\nduring\nafter\n");
});

test.concurrent("ipython keeps its variables, completes names and is interrupted", async (context) => {
  needPythonLibrary(context, "IPython");
  const { lab, screen, id } = await openShell(context);
  await screen.enter(`'${TEST_PYTHON}' -m IPython --no-banner --no-confirm-exit --Completer.use_jedi=False`);
  await screen.shows("In [1]:");
  await screen.enter("answer_so_far = 6; print('sleep' + 'ing'); __import__('time').sleep(600)");
  await screen.shows("sleeping");
  await restart(lab, async () => {
    await screen.press("C-c");
    await screen.shows(/KeyboardInterrupt.*In \[2\]:/s);
  });
  await screen.press("7 * answer_so", "Tab");
  await screen.shows("In [2]: 7 * answer_so_far");
  await screen.press("Enter");
  await screen.shows(/Out\[2\]: 42.*In \[3\]:/s);
  await screen.press("C-d");
  await logOut(lab, screen, id);
});

test.concurrent("htop is drawn, takes function keys, and can be detached from", async (context) => {
  needPrograms(context, "htop");
  const { lab, screen, id } = await openShell(context);
  await screen.enter("htop -p $$");
  await screen.shows(/PID +USER.*bash -l.*F10Quit/s);
  const modes = await screen.state(...MODES);
  expect(modes).not.toBe(AS_FOUND);
  await restart(lab, async () => {
    await screen.press("F5");
    await screen.shows("F5List");
  });
  await screen.press("C-]", "d");
  await screen.shows(new RegExp(`detached from job ${id}.*outside\\$$`, "s"));
  expect(await screen.state(...MODES)).toBe(AS_FOUND);
  await screen.enter("fw attach last");
  await screen.shows(/PID.USER.*F5List.*F10Quit/s);
  expect(await screen.state(...MODES)).toBe(modes);
  await screen.press("F10");
  await logOut(lab, screen, id);
});

test.concurrent("tmux splits its window and follows a resize, and the shell outlives its login", async (context) => {
  const { lab, screen, id } = await openShell(context);
  await screen.enter("tmux -S inner -f /dev/null");
  await screen.shows(/inside\$.*\[0\]/s);
  await restart(lab, async () => {
    await screen.press("C-b", "%");
    await screen.shows(/inside\$ +│inside\$/);
  });
  await screen.close();
  const next = await openScreen(context, lab, 81, 20);
  await next.enter(`fw attach ${id}`);
  await next.shows(/^inside\$ {33}│inside\$\n( {40}│\n){18}\[0\]/);
  await next.enter("until [ $(tput lines) = 19 ]; do sleep 0.1; done; stty size");
  await next.shows("19 40");
  await next.enter("tmux -S inner kill-server");
  await logOut(lab, next, id);
});

test.concurrent("a shell is attached from another machine of a pool, across a restart of both daemons", async (context) => {
  needPrograms(context, "vim", "etcd");
  const pool = new EtcdPool();
  context.onTestFinished(() => pool.close());
  await pool.start();
  const [near, far] = await Promise.all([pool.add("near"), pool.add("far")]);
  const first = await openScreen(context, far);
  await first.enter("fw shell --node far");
  await first.shows(INSIDE);
  await first.enter("vim -u NONE -N -c 'set ruler showmode' notes");
  await first.shows("All");
  await first.enter("ibefore");
  await first.shows("2,1");
  await first.close();

  const { id } = await far.api.get<Job>("/jobs/last");
  const screen = await openScreen(context, near, 60, 12);
  await screen.enter(`fw attach ${id}`);
  await screen.shows(/^before\n\n(~\n){9}-- INSERT -- +2,1 +All$/);
  await Promise.all([near.ok(["stop"]), far.ok(["stop"])]);
  await screen.enter("during");
  await screen.shows("waiting for the daemon");
  await Promise.all([near.restart(), far.restart()]);
  await screen.shows(/^before\nduring\n\n(~\n){8}-- INSERT -- +3,1 +All$/);
  await screen.press("after", "Escape");
  await screen.enter(":wq");
  await screen.shows(INSIDE);
  await screen.enter("exit 7");
  await screen.shows(OUTSIDE);
  await screen.enter("echo status $?");
  await screen.shows("status 7");
  expect(far.read("notes")).toBe("before\nduring\nafter\n");
});

// Unlike bash, dash does not repair its terminal after a command has been killed.
test.concurrent.for(["SIGTERM", "SIGHUP", "SIGKILL"] as const)(
  "the user's terminal is restored after %s",
  async (signal, context) => {
    const lab = await openLab(context);
    const screen = await openScreen(context, lab);
    const job = "printf '\\033[?1049h\\033[?25l\\033[?1000hready'; sleep 60";
    lab.write("full-screen", job);
    const client = `sh -c 'echo $$ > client; exec "$@"' sh '${process.execPath}' '${CLI}' run --pty -- sh full-screen`;
    lab.write(
      "script",
      `stty -g > found\n${client}\nuntil [ $(stty -g) = $(cat found) ]; do sleep 0.1; done\necho restored`,
    );
    await screen.enter("dash script");
    await screen.shows("ready");
    const pid = Number(lab.read("client"));
    process.kill(pid, signal);
    await screen.shows("restored");
    await until(() => processState(pid) === null);
    expect(await screen.state(...MODES)).toBe(AS_FOUND);
    expect(await lab.api.get<Job>("/jobs/last")).toMatchObject({ state: "running" });
  },
);
