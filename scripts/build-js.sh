#!/bin/sh
# Compiles the TypeScript and bundles the monitor into dist/.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/node_modules/.bin:$PATH"

# Before npm 12, `npm install --global` of a git URL links to its temporary clone and then deletes that.
if [ -n "${_PACOTE_NO_PREPARE_:-}" ] && [ "${npm_config_global:-}" = true ] && [ -z "${npm_config_install_links:-}" ]; then
  echo 'This npm cannot build a git URL globally in one step. Use: npm install --global "$(npm pack --silent URL)"' >&2
  exit 1
fi

# `npm pack` in a fresh clone installs nothing first.
[ -x node_modules/.bin/tsc ] || sh scripts/install-dependencies.sh

step() { [ ! -t 2 ] || echo "Fairwarp: $1" >&2; }

step "compiling the TypeScript"
tsc --declaration false
tsc --project tsconfig.types.json
[ -f dist/api/answers.json ] && [ -z "$(find src/model src/api/answers.ts scripts -newer dist/api/answers.json)" ] ||
  node scripts/describe-answers.mjs
step "bundling the commands"
# bin/fairwarp.js says why these are bundled.
bundle() {
  esbuild --bundle --platform=node --outfile="dist/cli/quick-$1.cjs" --minify --log-level=warning \
    --external:zod --external:yaml --external:jsonc-parser \
    --supported:dynamic-import=false --define:import.meta.dirname=__dirname --banner:js='"use strict";'
}
rm -f dist/cli/quick-*
for command in run submit ps wait; do
  echo "import * as command from './dist/cli/commands/$command.js';
    import { runProgram } from './dist/cli/program.js';
    runProgram(async () => command);" | bundle "$command"
done
echo "import './dist/cli/slurm.js';" | bundle slurm-commands
sh scripts/cache-commands.sh
step "bundling the monitor"
vite build web --logLevel warn
