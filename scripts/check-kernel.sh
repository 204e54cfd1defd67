#!/bin/sh
# Boots a Debian kernel and this machine's systemd under qemu, once for each check in test/kernel/, which runs there
# against real cgroup v2 controllers. The guest has no network, and what it writes over this machine's files is thrown
# away. Run `npm run build` first, and for the check of the .deb, `npm run package`.
#   [KERNEL_PACKAGE=NAME] sh scripts/check-kernel.sh [jobs] [logins] [package]
set -eu
cd "$(dirname "$0")/.."
PATH="$PATH:/usr/sbin:/sbin"

for program in qemu-system-x86_64 busybox modprobe dbus-daemon /lib/systemd/systemd; do
  command -v "$program" >/dev/null && continue
  echo "This needs Debian's qemu-system-x86, busybox-static, kmod, systemd, dbus-user-session and libpam-systemd." >&2
  exit 2
done

package=${KERNEL_PACKAGE:-$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2 }')}
release=${package#linux-image-}
kernel=${XDG_CACHE_HOME:-$HOME/.cache}/fairwarp/$package
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if [ ! -f "$kernel/lib/modules/$release/modules.dep" ]; then
  (cd "$work" && apt-get download "$package")
  mkdir -p "$kernel"
  dpkg-deb --extract "$work"/*.deb "$kernel"
  [ -e "$kernel/lib" ] || ln -s usr/lib "$kernel/lib"
  depmod --basedir "$kernel" "$release"
fi

# These are unpacked only in the guest, since they would change this machine's logins.
if [ ! -d "$kernel/packages" ]; then
  mkdir "$work/packages"
  (cd "$work/packages" && apt-get download openssh-server libwrap0 cron)
  mv "$work/packages" "$kernel"
fi

mkdir "$work/initramfs"
cp -r "$kernel/packages" "$work/initramfs"
echo 'int main() { for (;;) __asm__(".rept 500; nop; .endr"); }' | cc -x c -o "$work/initramfs/spin" -
cp "$(command -v busybox)" "$work/initramfs/busybox"
cp test/kernel/init.sh "$work/initramfs/init"
modprobe --dirname "$kernel" --set-version "$release" --all --show-depends virtio_pci 9pnet_virtio 9p overlay |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
  cp "$module" "$work/initramfs"
  basename "$module" >>"$work/initramfs/modules"
done

share=security_model=none,readonly=on,multidevs=remap
[ $# -gt 0 ] || set -- jobs logins
for check; do
  node_modules/.bin/esbuild "test/kernel/$check.ts" --bundle --platform=node --format=esm --log-level=warning \
    --outfile="$work/initramfs/guest.mjs"
  (cd "$work/initramfs" && find . | busybox cpio -o -H newc 2>/dev/null) >"$work/initramfs.cpio"
  # With -icount the guest's clock follows its own instructions, so a busy machine trips none of its timeouts.
  # The logins' check times the daemon, so its guest is twice as fast.
  timeout --foreground 1800 qemu-system-x86_64 -icount "shift=$([ "$check" = logins ] && echo 1 || echo 2)" -m 2G -nodefaults -nic none -display none -no-reboot \
    -serial stdio -kernel "$kernel/boot/vmlinuz-$release" -initrd "$work/initramfs.cpio" \
    -append "console=ttyS0 loglevel=1 panic=-1 mitigations=off cryptomgr.notests systemd.show_status=no systemd.unit=check.service" \
    -virtfs "local,path=/,mount_tag=machine,$share" -virtfs "local,path=$PWD,mount_tag=checkout,$share" \
    -virtfs "local,path=$(dirname "$(node -p process.execPath)"),mount_tag=node,$share" </dev/null | tee "$work/console"
  grep -q '^guest exited with 0' "$work/console"
done
