#!/bin/sh
# Compiles the TypeScript and bundles the monitor into dist/.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/node_modules/.bin:$PATH"

tsc
vite build web --logLevel warn
