#!/bin/sh
# Runs the packed hardware check. It takes the flags of `fairwarp gpu-check`, or --rebuild to compile its native parts.
set -eu
here=$(cd "$(dirname "$0")" && pwd)

rebuild() (
  echo "Building the check's native parts for this host, which needs g++, CMake and the CUDA headers." >&2
  cd "$here"
  compile="${CXX:-g++} -std=c++17 -O2 -pthread -Inative native/common/*.cc"
  $compile native/supervisor/*.cc -o build/Release/fairwarp-supervisor &
  supervisor=$!
  $compile native/addon/*.cc -shared -fPIC -fvisibility=hidden -Inode_modules/node-addon-api -Iinclude/node -ldl \
    -DNAPI_VERSION=8 -DNAPI_CPP_EXCEPTIONS -DNODE_ADDON_API_CPP_EXCEPTIONS_ALL -o build/Release/fairwarp.node &
  addon=$!
  rm -f build-hooks/bin/fairwarp-*-job
  cmake -S . -B build-hooks >&2
  cmake --build build-hooks --parallel "$(nproc)" >&2
  wait $supervisor
  wait $addon
)

if [ "${1:-}" = --rebuild ]; then
  shift
  rebuild
elif ldd "$here"/build/Release/* "$here"/build-hooks/lib/*.so "$here"/build-hooks/bin/* 2>&1 | grep "version .* not found" >&2; then
  # This host's C or C++ library is older than that of the host which compiled the pack. The released
  # packages are built for glibc 2.28, so this happens only to a pack of an install from npm.
  rebuild
fi

# The packed CUPTI, for a host that has only the driver.
export CUDA_PATH="${CUDA_PATH:-$here/cuda}"
exec "$here/bin/fairwarp" gpu-check "$@"
