#!/bin/sh
# Tells the terminal how an install is going, until the npm whose PID is given ends. npm hides what install scripts
# print, and may spend the first minutes on SQLite, before it has run ours.
cd "$(dirname "$0")/.."
npm_pid=$1

# In a checkout npm shows the scripts' own output, but not in the throwaway clone where it packs a git URL.
[ ! -d src ] || [ -n "${_PACOTE_NO_PREPARE_:-}" ] || exit 0
case ${npm_config_loglevel:-} in silent) [ -d src ] || exit 0 ;; esac
(: >/dev/tty) 2>/dev/null || exit 0

stage() {
  compiled=$(find build build-hooks -name '*.o' ! -path '*/CompilerId*' | wc -l)
  if [ -d src ]; then echo "building the JavaScript"
  elif [ "$compiled" = 0 ]; then echo "compiling SQLite"
  else echo "$compiled C++ files compiled"
  fi
}

{
  [ -d src ] || echo "Fairwarp is compiled as it installs, which takes a few minutes. Its .deb and tarball take seconds."
  ticks=0 began=$(date +%s)
  while sleep 1 && kill -0 "$npm_pid"; do
    [ $((ticks += 1)) -ge 10 ] || continue
    ticks=0
    printf '\r\033[KFairwarp, after %s s: %s\n' $(($(date +%s) - began)) "$(stage)"
  done
} >/dev/tty 2>/dev/null </dev/null &
