#!/bin/sh
# Fails if any binary under a folder needs more than Debian 10 or RHEL 8 has, and otherwise lists what each needs.
#   sh scripts/check-binaries.sh FOLDER
set -eu
cd "$1"
export LC_ALL=C
# The C++ library of GCC 8, which goes with glibc 2.28.
newest="GLIBC_2.28 GLIBCXX_3.4.25 CXXABI_1.3.11 GCC_7.0.0"
# The last two serve only the hardware check's renderers, and come with a graphics driver.
libraries='ld-linux.*|lib(c|m|dl|rt|util|pthread|stdc\+\+|gcc_s|EGL|vulkan)\.so\.[0-9]+'

find . -type f \( -perm -u+x -o -name '*.node' -o -name '*.so*' \) | sort | {
  status=0
  fault() { echo "$binary $*" >&2; status=1; }
  while read -r binary; do
    [ "$(head -c 4 "$binary" | tr -dc A-Z)" = ELF ] || continue
    headers=$(readelf --dynamic --version-info --wide "$binary")
    needs=''
    for limit in $newest; do
      needed=$(echo "$headers" | grep -oE "Name: ${limit%_*}_[0-9A-Z_.]+" | cut -c7- | sort -V | tail -n 1)
      [ "$(printf '%s\n' "$needed" "$limit" | sort -V | tail -n 1)" = "$limit" ] || fault "needs $needed, past $limit."
      needs="$needs${needed:+ $needed}"
    done
    for library in $(echo "$headers" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' | grep -vxE "$libraries"); do
      fault "needs $library, which a host may lack."
    done
    ! echo "$headers" | grep -qE '\((RPATH|RUNPATH)\)' || fault "looks for libraries in a folder of its own choosing."
    echo "${binary#./}:$needs"
  done
  exit $status
}
