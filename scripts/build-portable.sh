#!/bin/sh
# Makes build-portable/ a copy of the built checkout whose native code runs on any Linux with glibc 2.28.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD

# The compiler with an old C library to link against, and the headers of every hook. None of these is shipped.
case $(uname -m) in aarch64) platform=linux-aarch64 ;; *) platform=linux-64 ;; esac
tools="gxx_$platform=13 sysroot_$platform=2.28 patchelf cuda-version=13 cuda-cupti-dev cuda-cudart-dev_$platform
  cuda-crt-dev_$platform libvulkan-headers libvulkan-loader libegl-devel libopengl-devel"
toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/fairwarp/toolchain-$(echo $tools | cksum | cut -d' ' -f1)
if [ ! -e "$toolchain/complete" ]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "The packages are built with conda-forge's compiler. Install micromamba, mamba or conda." >&2; exit 1; }
  echo "Fetching the compiler into $toolchain." >&2
  rm -rf "$toolchain"
  "$conda" create --quiet --yes --prefix "$toolchain" --override-channels --channel conda-forge $tools >&2
  touch "$toolchain/complete"
fi

# What was compiled before is kept, unless the compiler, Node or SQLite has changed.
wanted="$toolchain $(node --version) $(node -p 'require("better-sqlite3/package.json").version')"
if [ "$(cat build-portable/made-with 2>/dev/null)" != "$wanted" ]; then
  rm -rf build-portable
  mkdir -p build-portable/node_modules
  cp -r node_modules/better-sqlite3 build-portable/node_modules
  rm -rf build-portable/node_modules/better-sqlite3/build
  echo "$wanted" >build-portable/made-with
fi
cd build-portable
for part in bin dist docs examples native packaging scripts binding.gyp CMakeLists.txt package.json LICENSE README.md; do
  rm -rf "$part"
  cp -a "$checkout/$part" .
done

prefix=$toolchain/bin/$(uname -m)-conda-linux-gnu
unset npm_config_local_prefix CFLAGS CXXFLAGS CPATH LIBRARY_PATH VULKAN_SDK
export CC="$prefix-gcc" CXX="$prefix-g++" AR="$prefix-ar" npm_config_build_from_source=true
export CUDA_HOME="$toolchain" CONDA_PREFIX="$toolchain" CMAKE_PREFIX_PATH="$toolchain"
# The C++ library of those systems is older than this compiler's, so each binary brings its own and exports none of it.
export LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL -Wl,--allow-shlib-undefined -s"
sh scripts/build-native.sh

# This compiler records its own folder as a place to look for libraries.
for binary in build/Release/fairwarp* build-hooks/bin/* build-hooks/lib/* node_modules/*/build/Release/*.node; do
  "$toolchain/bin/patchelf" --remove-rpath "$binary"
done
