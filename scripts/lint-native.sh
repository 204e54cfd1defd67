#!/bin/sh
# Checks the layout of the C++ code. Its warnings are checked by the compiler, as errors in CI.
set -eu
cd "$(dirname "$0")/.."

if ! command -v clang-format-14 >/dev/null; then
  echo "clang-format-14 is not installed, so the C++ layout was not checked." >&2
  [ -z "${CI:-}" ]
  exit
fi
git ls-files -z '*.cc' '*.h' '*.cu' | xargs -0 -r clang-format-14 --dry-run --Werror
