#!/usr/bin/env bash
# Installs the last commit in each supported way, in a scratch folder, and uses it. It is no part of `npm test`.
# Run it as an ordinary user, once with each Node on PATH. It needs CMake and the CUDA toolkit, and hides them by turns.
# Usage: scripts/check-install.sh [global] [local] [blocked] [git_global] [git_local]
set -euo pipefail

fail() { echo "FAILED: $*" >&2; exit 1; }
[ "$(id -u)" != 0 ] || fail "run this as an ordinary user"

source=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
url="git+file://$scratch/clone"
installed=$scratch/prefix/lib/node_modules/fairwarp
node_prefix=$(node -p 'path.resolve(process.execPath, "../..")')

# The caller's registry settings and cache are kept. Everything else is compiled here, so only the registry is asked.
npm_config_userconfig=$(npm config get userconfig) npm_config_cache=$(npm config get cache)
export npm_config_userconfig npm_config_cache npm_config_prefix=$scratch/prefix npm_config_loglevel=error
export npm_config_allow_git=all npm_config_build_from_source=true npm_config_nodedir=$node_prefix
export HOME=$scratch/home FAIRWARP_HOME=$scratch/state PATH="$scratch/prefix/bin:$scratch/a project/node_modules/.bin:$PATH"
mkdir "$HOME" "$npm_config_prefix"

tidy() {
  fairwarp stop --cancel >/dev/null 2>&1 || true
  cd "$scratch"
  rm -rf state prefix/* "a project"
  hash -r
}
trap 'tidy; rm -rf "$scratch"' EXIT

# From version 12, npm runs no install script by itself.
build_if_skipped() { [ "$(npm --version | cut -d. -f1)" -lt 12 ] || (cd "$1" && npm run install); }
install_global() { npm install --global "$@" && build_if_skipped "$installed"; }
install_local() { npm install "$@" && build_if_skipped node_modules/fairwarp; }

without_cmake() {
  local folder folders others path=''
  IFS=: read -ra folders <<<"$PATH"
  for folder in "${folders[@]}"; do
    if [ -e "$folder/cmake" ]; then
      others=$(mktemp -d -p "$scratch")
      ln -s "$folder"/* "$others"
      rm "$others/cmake"
      folder=$others
    fi
    path+=${path:+:}$folder
  done
  PATH=$path "$@"
}

without_cuda() {
  local toolchain=$scratch/no-headers.cmake
  printf 'set(CMAKE_FIND_ROOT_PATH %s)\nset(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)\n' "$HOME" >"$toolchain"
  CMAKE_TOOLCHAIN_FILE=$toolchain "$@"
  # The build folder goes on reading this file.
  : >"$toolchain"
}

expect_hooks() {
  local found
  found=$(cd "$1" && find . -path './build-hooks/lib/*.so' -printf '%f\n' | sed 's/.*-//; s/\.so//' | sort | xargs)
  [ "$found" = "$2" ] || fail "the hooks built are \"$found\", not \"$2\""
  [ ! -e "$1/build-hooks/gpu-double" ] || fail "the test double was built"
}

expect_working() {
  local status=0 output
  output=$(fairwarp run -- sh -c 'echo hello; exit 3') || status=$?
  [ "$output $status" = "hello 3" ] || fail "a job printed \"$output\" and exited with $status"
  output=$(fairwarp doctor) || fail "$output"
  node --input-type=module - "$(grep -o 'http://[^ ,]*' <<<"$output")" <<'EOF'
const page = new URL(process.argv[2]);
const html = await (await fetch(page)).text();
const parts = [...html.matchAll(/(?:src|href)="([^":]+)"/g)].map((match) => match[1]);
if (!parts.some((part) => part.endsWith(".js"))) throw new Error(`The monitor has no script: ${html}`);
for (const part of parts) if (!(await fetch(new URL(part, page))).ok) throw new Error(`${part} is not served`);
EOF
}

new_project() {
  mkdir "$scratch/a project"
  cd "$scratch/a project"
  echo '{ "type": "module" }' >package.json
}

expect_typed_library() {
  cat >use.ts <<'EOF'
import { type Allocation, type Problem, solve } from "fairwarp";
const problem: Problem = { resources: { cpu: 8 }, workloads: [{ name: "a", demand: { cpu: 2 } }] };
const allocation: Allocation = solve(problem);
if (Math.abs(allocation.workloads[0].rate - 4) > 1e-3) throw new Error("A lone workload should get the whole machine");
// @ts-expect-error A problem needs resources.
() => solve({ workloads: [] });
EOF
  "$scratch/clone/node_modules/.bin/tsc" --strict --module nodenext use.ts
  node use.js
}

# In a fresh clone, before any `npm ci`.
pack() {
  git clone --quiet "$source" "$scratch/clone"
  tarball=$scratch/$(cd "$scratch/clone" && npm pack --silent --pack-destination "$scratch")
  local files part
  files=$(tar -tf "$tarball" | cut -d/ -f2-)
  for part in bin/package.json dist/index.d.ts dist/cli/quick-submit.cjs dist/web/index.html packaging/fairwarp.service; do
    grep -qx "$part" <<<"$files" || fail "the tarball lacks $part"
  done
  if grep -E '^(src|test|bench|web|build[^/]*)/|\.(map|png|o|node|so|tgz|pyc)$' <<<"$files"; then fail "those are not needed"; fi
}

check_global() {
  install_global "$tarball"
  expect_hooks "$installed" "cuda frames"
  expect_working
  # A Node made of shared libraries cannot be packed.
  if [ "$(node -p process.config.variables.node_shared)" = false ]; then fairwarp gpu-check pack; fi

  local job
  job=$(fairwarp submit -- sh -c "until [ -e $scratch/upgraded ]; do sleep 1; done")
  install_global "$tarball"
  fairwarp stop
  expect_working
  touch "$scratch/upgraded"
  fairwarp wait "$job" || fail "a job did not outlive an upgrade"

  fairwarp stop --cancel
  npm uninstall --global fairwarp
  [ -z "$(find "$npm_config_prefix" ! -type d)" ] || fail "removing left files behind"
}

check_local() {
  new_project
  without_cmake install_local "$tarball"
  expect_hooks node_modules/fairwarp ""
  expect_working
  expect_typed_library
  (cd node_modules/fairwarp && npm run install)
  expect_hooks node_modules/fairwarp "cuda frames"
}

check_blocked() {
  local message
  npm install --global --ignore-scripts "$tarball"
  if message=$(fairwarp run -- true 2>&1); then fail "a job ran with nothing built"; fi
  [[ $message == *"run \"npm run install\" in $installed"* ]] || fail "no remedy in: $message"
  (cd "$installed" && npm_config_ignore_scripts=true without_cuda npm run install)
  expect_hooks "$installed" "frames"
  expect_working

  # An old build folder must notice a new toolkit and a new source.
  cd "$installed"
  echo 'int main() {}' >native/tools/added.cc
  echo 'add_executable(added added.cc)' >>native/tools/CMakeLists.txt
  npm run install
  expect_hooks . "cuda frames"
  build-hooks/bin/added
}

check_git_global() {
  local message
  # Before version 12, npm needs two steps.
  if ! message=$(install_global "$url" 2>&1); then
    [[ $message == *"npm pack --silent URL"* ]] || fail "no remedy in: $message"
    install_global "$(npm pack --silent "$url")"
  fi
  expect_working
}

check_git_local() {
  new_project
  install_local "$url"
  expect_working
  expect_typed_library
}

pack
[ $# != 0 ] || set -- global local blocked git_global git_local
for name; do
  tidy
  "check_$name"
  echo "PASSED: $name, on Node $(node --version) with npm $(npm --version)"
done
