#!/bin/sh
# Compiles the TypeScript and bundles the monitor into dist/.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/node_modules/.bin:$PATH"

tsc
if [ -f web/index.html ]; then vite build web --logLevel warn; fi
