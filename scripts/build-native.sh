#!/bin/sh
# Builds the addon, the supervisor and SQLite, which every install needs, and the hooks, which are optional.
set -eu
cd "$(dirname "$0")/.."

# npm packs a git URL in a throwaway clone, and runs this again where it installs the result.
[ -z "${_PACOTE_NO_PREPARE_:-}" ] || exit 0

for tool in "${CXX:-g++}" make python3; do
  command -v "${tool%% *}" >/dev/null || { echo "Fairwarp needs g++, make and python3 to build. $tool is missing." >&2; exit 1; }
done

# Most installs of Node hold its headers, which node-gyp would otherwise download.
node_prefix=$(node -p 'path.resolve(process.execPath, "../..")')
[ ! -f "$node_prefix/include/node/common.gypi" ] || export npm_config_nodedir="${npm_config_nodedir:-$node_prefix}"

# While npm installs us as a dependency, it is building better-sqlite3 too. Otherwise that falls to us: after its
# script was blocked, after a change of Node, and in a checkout, whose allowScripts leaves it to run beside the rest.
sqlite='' nice=''
if [ "${npm_config_local_prefix:-.}" -ef . ] && ! node -e 'new (require("better-sqlite3"))' 2>/dev/null; then
  (
    cd "$(node -p 'path.dirname(require.resolve("better-sqlite3/package.json"))')"
    # SQLite is one large file, and at its own -O3 it takes longer than all the rest.
    output=$(CFLAGS="${CFLAGS:--O1}" npm run install 2>&1) || { echo "$output" >&2; exit 1; }
  ) &
  # The rest gives way, so that SQLite has a whole core.
  sqlite=$! nice='nice -n 3'
  trap wait EXIT
fi

wanted=$({ node --version; echo "$node_prefix"; pwd -P; cat binding.gyp; find native -name '*.cc' | sort; } | cksum)
if [ "$(cat build/configured 2>/dev/null)" != "$wanted" ]; then
  node-gyp clean configure --loglevel=error
  echo "$wanted" >build/configured
fi
$nice make --no-print-directory --silent -C build -j "$(nproc)" BUILDTYPE=Release >&2
$nice sh scripts/build-hooks.sh
wait $sqlite
sh scripts/cache-commands.sh
