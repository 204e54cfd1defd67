import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { buildSync } from "esbuild";
import { packagePath } from "../../src/host/install.js";

/** The commit of release 0.1.0, whose stored formats are all at version 1. */
export const FIRST_RELEASE = "d08707f";

const MAKEFILE = `
CXXFLAGS = -std=c++17 -fPIC -fvisibility=hidden -Inative -Inode_modules/node-addon-api -I${dirname(process.execPath)}/../include/node \\
  -DNAPI_VERSION=8 -DNAPI_CPP_EXCEPTIONS -DNODE_ADDON_API_CPP_EXCEPTIONS_ALL
objects = $(patsubst %.cc,%.o,$(wildcard native/$(1)/*.cc native/common/*.cc))
all: build/Release/fairwarp.node build/Release/fairwarp-supervisor
build/Release/fairwarp.node: $(call objects,addon) ; $(CXX) -shared -o $@ $^ -ldl
build/Release/fairwarp-supervisor: $(call objects,supervisor) ; $(CXX) -pthread -o $@ $^
`;

export function isInHistory(commit: string): boolean {
  return spawnSync("git", ["cat-file", "-e", commit], { cwd: packagePath("") }).status === 0;
}

/** Builds an earlier commit's daemon and supervisor, unoptimised and with today's libraries. Returns its command. */
export function buildRelease(commit: string): string {
  const finished = packagePath(`node_modules/.cache/fairwarp-${commit}`);
  const cli = join(finished, "dist/cli/main.js");
  if (existsSync(cli)) return cli;
  // Two test files may ask at once, so each builds in a folder of its own.
  const folder = `${finished}.${process.pid}`;
  mkdirSync(join(folder, "build/Release"), { recursive: true });
  const archive = execFileSync("git", ["archive", commit, "package.json", "src", "native"], {
    cwd: packagePath(""),
    maxBuffer: 1e8,
  });
  execFileSync("tar", ["-x"], { cwd: folder, input: archive });
  const makefile = MAKEFILE.replace("node_modules/", packagePath("node_modules/"));
  execFileSync("make", ["-s", "-j2", "-f", "-"], { cwd: folder, input: makefile });
  const sources = readdirSync(join(folder, "src"), { recursive: true, encoding: "utf8" });
  buildSync({
    entryPoints: sources.filter((path) => path.endsWith(".ts")).map((path) => join(folder, "src", path)),
    outdir: join(folder, "dist"),
    target: "es2023",
    tsconfigRaw: { compilerOptions: { verbatimModuleSyntax: true, useDefineForClassFields: true } },
  });
  if (existsSync(cli)) rmSync(folder, { recursive: true });
  else renameSync(folder, finished);
  return cli;
}
