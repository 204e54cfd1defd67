#!/bin/sh
# Builds the addon and supervisor, which every install needs, and then the hooks, which are optional.
set -eu
cd "$(dirname "$0")/.."

if [ -f binding.gyp ]; then
  # A changed folder means that a source was added or removed.
  if [ ! -f build/Makefile ] || [ binding.gyp -nt build/Makefile ] ||
    [ -n "$(find native -type d -newer build/Makefile)" ]; then
    node-gyp configure --loglevel=error
  fi
  make --no-print-directory --silent -C build -j "$(nproc)" BUILDTYPE=Release >&2
fi
if [ -f scripts/build-hooks.sh ]; then sh scripts/build-hooks.sh; fi
