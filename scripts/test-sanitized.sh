#!/bin/sh
# Runs the native tests, with the CUDA hook and the GPU double, under the address and thread sanitizers.
set -eu
cd "$(dirname "$0")/.."

# With this on, GCC 12's leak checker crashes on the thread-local variables of a library that was loaded at run time.
export ASAN_OPTIONS=intercept_tls_get_addr=0

for sanitizer in ${*:-address thread}; do
  folder="build-sanitized/$sanitizer"
  cmake -S . -B "$folder" -DFAIRWARP_SANITIZER="$sanitizer" --log-level=WARNING >/dev/null
  cmake --build "$folder" --target native-tests --parallel "$(nproc)" >/dev/null
  # Older sanitizers cannot start under the address randomisation of newer kernels.
  names=$(setarch -R "$folder/bin/native-tests" --list)
  echo "$names" | xargs -n 1 -P "$(nproc)" setarch -R "$folder/bin/native-tests"
  echo "The native tests pass under the $sanitizer sanitizer."
done
