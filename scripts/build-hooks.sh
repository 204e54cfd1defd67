#!/bin/sh
# Builds the hooks into build-hooks/. They are optional, so a missing tool or SDK is reported and is no failure.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/node_modules/.bin:$PATH"

if ! command -v cmake >/dev/null; then
  echo "CMake is not installed, so the CUDA and graphics hooks were not built. CPU sharing does not need them." >&2
  exit 0
fi

quietly() {
  output=$("$@" 2>&1) || { echo "$output" >&2; return 1; }
}
has_cuda() { [ -f build-hooks/CMakeCache.txt ] && ! grep -Eq '^CU(DA|PTI)_INCLUDE_DIR.*NOTFOUND' build-hooks/CMakeCache.txt; }

build() {
  # A build folder cannot be moved, and npm moves packages. Without CUDA, look again in case it has been installed.
  grep -Fqx "CMAKE_HOME_DIRECTORY:INTERNAL=$(pwd -P)" build-hooks/CMakeCache.txt 2>/dev/null || rm -rf build-hooks
  if ! has_cuda || ! { [ -f build-hooks/build.ninja ] || [ -f build-hooks/Makefile ]; }; then
    quietly cmake-js configure --directory "$(pwd -P)" --out build-hooks --log-level error || return 1
  fi
  quietly cmake --build build-hooks --parallel "$(nproc)"
}

if ! build; then
  # In a checkout that is a fault to fix. On a user's machine it should not cost them the rest of Fairwarp.
  [ ! -d test ] || exit 1
  echo "The hooks could not be built, for the reason above. Fairwarp will share CPUs only." >&2
elif ! has_cuda; then
  echo "cuda.h and cupti.h were not found, so the CUDA hook was not built. To share GPUs, set CUDA_HOME and build again." >&2
fi
