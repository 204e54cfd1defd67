#!/bin/sh
# Brings a checkout up to date: dependencies, native code and JavaScript. Quick when nothing changed.
set -eu
cd "$(dirname "$0")/.."

[ -d build ] || echo "Installing dependencies and building. The first time takes a few minutes." >&2
sh scripts/install-dependencies.sh
sh scripts/build-native.sh
sh scripts/build-js.sh
