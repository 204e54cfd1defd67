#!/bin/sh
":" /*
# To Node this is a comment, and the formatter is kept off it. Node raises its limit on open files as it starts, so
# the shell notes that limit for the job. It notes the environment too, as it drops variables with unusual names,
# such as exported functions.
case $1 in run | submit | shell | slurm)
  count=0
  for word in $$ $(ulimit -Sn; command -p base64 -w 100000 /proc/$$/environ 2>/dev/null); do
    export "FAIRWARP_LAUNCHER_$count=$word"
    count=$((count + 1))
  done
esac
# src/host/install.ts gives the reason for this flag.
if [ "$1" = serve ]; then node_flag=--max-semi-space-size=2; else node_flag=; fi
exec node $node_flag "$0" "$@"
*/;
// The commands that scripts call in loops are bundled, each with the code that V8 has compiled for it. Node starts
// such a bundle far sooner than it does a tree of ES modules. scripts/build-js.sh says which they are.
const { existsSync, readFileSync, writeFileSync } = require("node:fs");
const { Script } = require("node:vm");

const folder = `${__dirname}/../dist/cli`;
/** Each of these takes milliseconds to load, and a command seldom uses all that it imports. */
const COSTLY_MODULES = /^node:(child_process|http|net|os|stream|timers|tty|zlib)/;

function requireOnUse(id) {
  if (!COSTLY_MODULES.test(id)) return require(id);
  return new Proxy({}, { get: (_, name) => require(id)[name], ownKeys: () => Reflect.ownKeys(require(id)) });
}

function readCache(path) {
  try {
    return readFileSync(path);
  } catch {
    return undefined;
  }
}

function runBundle(name) {
  const [filename, cachePath] = [`${folder}/quick-${name}.cjs`, `${folder}/quick-${name}.cache`];
  // V8 ignores a cache that another version of it has made.
  const source = `(function (require, __dirname) {${readFileSync(filename, "utf8")}\n})`;
  const script = new Script(source, { filename, cachedData: readCache(cachePath) });
  if (process.env.FAIRWARP_SAVE_CODE_CACHE)
    process.on("exit", () => writeFileSync(cachePath, script.createCachedData()));
  script.runInThisContext()(requireOnUse, folder);
}

const command = process.argv[2];
if (require.main !== module) module.exports = { runBundle };
else if (/^[a-z]+$/.test(command) && existsSync(`${folder}/quick-${command}.cjs`)) runBundle(command);
else import("../dist/cli/main.js");
