#!/bin/sh
# Gives a checkout the packages in its lock file, and builds none of them. Instant when it has them.
set -eu
cd "$(dirname "$0")/.."

stamp=node_modules/.fairwarp-lock
wanted=$(cksum <package-lock.json)
if [ -x node_modules/.bin/tsc ] && grep -qs "^$wanted" "$stamp"; then exit 0; fi

# The flags of an outer `npm pack` or `npm install --global` arrive as variables.
unset npm_config_global npm_config_location npm_config_dry_run npm_config_allow_scripts npm_config_json
# `npm ci` would throw away a SQLite that has been compiled.
if [ -d node_modules ]; then verb="install --no-save"; else verb=ci; fi
npm $verb --include=dev --ignore-scripts --no-audit --no-fund >&2
echo "$wanted" >"$stamp"
