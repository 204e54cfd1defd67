import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { TEST_PYTHON } from "../support/tools.js";

export interface Program {
  /** What must be on the PATH. */
  tool: string;
  /** A line for `sh -c`, whose output and exit status are the same on every run. */
  line: string;
  /** It takes several times as much CPU to start as the rest. */
  slowToStart?: boolean;
}

/** Most of these watch their children, or their own signals, closely enough to notice a SIGSTOP. */
export const PROGRAMS: Record<string, Program> = {
  "bash with job control": {
    tool: "bash",
    line: `bash -c 'set -m; ../work; echo $?; ../work & wait $!; echo $?; jobs'`,
  },
  "bash with a stopped job": {
    tool: "bash",
    line: `bash -c 'set -m; exec 2>/dev/null; sh -c "kill -STOP \\$\\$; echo woken"; ../work; echo before; fg >/dev/null'`,
  },
  "dash with job control": { tool: "dash", line: `dash -c 'set -m 2>/dev/null; ../work; echo $?; exit 4'` },
  "zsh on a terminal": { tool: "zsh", line: `script -qec "zsh -fic '../work; echo \\$?; jobs'" /dev/null` },
  script: { tool: "script", line: "script -qec '../work; exit 6' /dev/null" },
  expect: { tool: "expect", line: "expect -c 'set timeout -1; spawn ../work; expect eof; exit [lindex [wait] 3]'" },
  tmux: {
    tool: "tmux",
    line: `tmux -S socket -f /dev/null new -d '../work >out; echo $? >>out; tmux wait -S done; tmux wait seen' \\; wait done
      cat out; tmux -S socket kill-server`,
  },
  gdb: {
    tool: "gdb",
    line: "gdb -nx -batch -ex 'break report' -ex run -ex 'print rounds' -ex continue ../work 2>&1 | sed 's/process [0-9]*//'",
    slowToStart: true,
  },
  strace: { tool: "strace", line: "strace -f -qq -e trace=exit_group ../work" },
  make: { tool: "make", line: "make -j 3 -f ../Makefile" },
  xargs: { tool: "xargs", line: "seq 2 | xargs -P 2 -n 1 sh -c '../work; exit 0'" },
  timeout: { tool: "timeout", line: "timeout 300 ../work" },
  "a pipeline with pigz": {
    tool: "pigz",
    line: "{ seq 100000; ../work; } | pigz -p 4 | pigz -d | tee all | tail -n 1; cksum all",
  },
  "tee behind a script": { tool: "bash", line: `bash -c 'exec > >(tee /dev/null); ../work' | cat` },
  Java: { tool: "java", line: "java -Xint -XX:-UsePerfData -cp .. Work", slowToStart: true },
  "Python's worker pool": { tool: "python3", line: "python3 ../pool.py", slowToStart: true },
  "Perl waiting for stops": {
    tool: "perl",
    line: `perl -MPOSIX=WUNTRACED -e '$pid = fork or exec "../work"; waitpid $pid, WUNTRACED; print "\${^CHILD_ERROR_NATIVE}\\n"'`,
  },
};

/** Importing PyTorch takes as long as starting all the others, so this one runs once, through every trial. */
export const DATA_LOADER: Program = { tool: TEST_PYTHON, line: `'${TEST_PYTHON}' ../loader.py` };

/** Every other program runs this. It makes the file "working", and then computes until the file "enough" is there. */
const WORK = `#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
void report(int rounds, unsigned sum) { printf("%d rounds give %u\\n", rounds, sum); }
int main(void) {
  unsigned sum;
  close(creat("working", 0666));
  do {
    sum = 1;
    for (int round = 0; round < 1000000; ++round) sum = sum * 31 + (sum >> 7) + round;
  } while (access("enough", F_OK) != 0);
  report(1000000, sum);
  return 3;
}
`;

const FILES: Record<string, string> = {
  "work.c": WORK,
  Makefile: "all: a b\n\t@cat a b; false\na b:\n\t@../work >$@ || true\n",
  "pool.py": `import multiprocessing, subprocess
if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as pool: print(pool.map(subprocess.getstatusoutput, ["../work"] * 3))
`,
  // A DataLoader handles SIGCHLD, to notice workers that have died.
  "loader.py": `import os, torch
loader = torch.utils.data.DataLoader(range(1000), batch_size=50, num_workers=2, persistent_workers=True)
totals = {sum(int(batch.sum()) for batch in loader)}
open("working", "w").close()
while not os.path.exists("enough"):
    totals.add(sum(int(batch.sum()) for batch in loader))
print("every epoch sums to", totals)
`,
  "Work.java": `public class Work {
  public static void main(String[] arguments) throws Exception {
    System.exit(new ProcessBuilder("../work").inheritIO().start().waitFor());
  }
}
`,
};

/** Each program runs in a folder of its own beneath this one. */
export function prepareFiles(folder: string): void {
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(folder, name), text);
  execFileSync("cc", ["-g", "-o", "work", "work.c"], { cwd: folder });
  execFileSync("javac", ["-J-XX:TieredStopAtLevel=1", "Work.java"], { cwd: folder });
}
