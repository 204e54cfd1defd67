#!/bin/sh
# Saves the code that this Node compiles for each bundled command, by running it as far as the daemon's socket.
cd "$(dirname "$0")/.."
rm -f dist/cli/quick-*.cache
for words in "run -- true" "submit -- true" ps "wait 1"; do
  # No daemon can be in this home, so each command fails, and changes nothing.
  FAIRWARP_SAVE_CODE_CACHE=1 FAIRWARP_HOME=/dev/null node bin/fairwarp.js $words >/dev/null 2>&1 </dev/null || true
done
FAIRWARP_SAVE_CODE_CACHE=1 FAIRWARP_HOME=/dev/null node bin/slurm.js squeue >/dev/null 2>&1 </dev/null || true
