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
configure() { quietly cmake-js configure --directory "$(pwd -P)" --out build-hooks --log-level error; }

# Configuring every time finds new sources and SDKs. It fails in a folder that was moved or made by other tools.
build() {
  configure 2>/dev/null || { rm -rf build-hooks && configure; } || return 1
  quietly cmake --build build-hooks --parallel "$(nproc)"
}

if ! build; then
  # In a checkout that is a fault to fix. On a user's machine it should not cost them the rest of Fairwarp.
  [ ! -d test ] || exit 1
  echo "The hooks could not be built, for the reason above. Fairwarp will share CPUs only." >&2
elif [ ! -f build-hooks/lib/libfairwarp-cuda.so ]; then
  echo "cuda.h and cupti.h were not found, so the CUDA hook was not built. To share GPUs, set CUDA_HOME and build again." >&2
fi
