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

tsc --declaration false
tsc --project tsconfig.types.json
esbuild dist/cli/quick.js --bundle --platform=node --outfile=dist/cli/quick.cjs --minify --log-level=warning \
  --external:zod --external:yaml --define:import.meta.url=moduleUrl \
  --banner:js='"use strict"; const moduleUrl = require("node:url").pathToFileURL(__filename);'
vite build web --logLevel warn
