#!/bin/sh
# Installs what `npm run package` made in a bare Debian root, with no Node, compiler or network, and uses it there.
# Run it as root. The root is a copy of ROOT, or else is made by debootstrap.
#   sh scripts/check-packages.sh [ROOT]
set -eu
cd "$(dirname "$0")/.."
PATH="$PATH:/usr/sbin:/sbin"

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
trap 'exit 1' INT TERM
if [ $# -gt 0 ]; then cp -a "$1/." "$root"; else debootstrap --variant=minbase stable "$root" >/dev/null; fi
chmod 755 "$root"
mkdir "$root/check"
cp packages/* test/package/*.sh "$root/check"
chmod -R a+rX "$root/check"

# Its mounts and processes end with these namespaces.
unshare --mount --pid --net --fork --kill-child sh -ec '
  ip link set lo up
  mount -t proc proc "$1/proc"
  mount -t tmpfs tmpfs "$1/dev/shm"
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$1/dev/pts"
  ln -sf pts/ptmx "$1/dev/ptmx"
  env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root chroot "$1" bash /check/in-bare-root.sh' sh "$root"
