#!/bin/sh
# Saves the code that this Node compiles for each bundled command, by running it as far as the daemon's socket.
cd "$(dirname "$0")/.."
rm -f dist/cli/quick-*.cache
for bundle in dist/cli/quick-*.cjs; do
  name=$(basename "$bundle" .cjs | cut -d- -f2-)
  case $name in
    slurm-commands) words="bin/slurm.js squeue" ;;
    ps) words="bin/fairwarp.js ps" ;;
    *) words="bin/fairwarp.js $name -- 1" ;;
  esac
  # No daemon can be in this home, so each command fails, and changes nothing.
  FAIRWARP_SAVE_CODE_CACHE=1 FAIRWARP_HOME=/dev/null node $words >/dev/null 2>&1 </dev/null || true
done
