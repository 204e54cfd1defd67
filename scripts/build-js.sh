#!/bin/sh
# Compiles the TypeScript and bundles the monitor into dist/.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/node_modules/.bin:$PATH"

tsc
esbuild dist/cli/quick.js --bundle --platform=node --outfile=dist/cli/quick.cjs --minify --log-level=warning \
  --external:zod --external:yaml --define:import.meta.url=moduleUrl \
  --banner:js='"use strict"; const moduleUrl = require("node:url").pathToFileURL(__filename);'
vite build web --logLevel warn
