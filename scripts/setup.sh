#!/bin/sh
# Brings a checkout up to date: dependencies, native code and JavaScript. Quick when nothing changed.
set -eu
cd "$(dirname "$0")/.."

stamp=node_modules/.fairwarp-lock
wanted="$(cksum <package-lock.json) $(node -p process.versions.modules)"
if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
  sh scripts/build-native.sh
  sh scripts/build-js.sh
else
  echo "Installing dependencies and building. The first time takes a few minutes." >&2
  npm ci --include=dev >&2
  echo "$wanted" >"$stamp"
fi
