#!/bin/sh
# Makes the .deb from the folder that the tarball holds, which it uses up.
#   sh scripts/build-deb.sh FOLDER VERSION OUTPUT_FOLDER
set -eu
tree=$1 version=$2 output=$3
packaging=$(dirname "$0")/../packaging
root=$(dirname "$tree")/deb
case $(uname -m) in aarch64) architecture=arm64 ;; x86_64) architecture=amd64 ;; esac

mkdir -p "$root/DEBIAN" "$root/usr/bin" "$root/usr/lib" "$root/lib/systemd/system" "$root/etc/fairwarp"
mv "$tree/share" "$root/usr/share"
mv "$tree" "$root/usr/lib/fairwarp"
ln -s ../lib/fairwarp/bin/fairwarp "$root/usr/bin/fairwarp"

install -D -m 644 "$packaging/debian/copyright" "$root/usr/share/doc/fairwarp/copyright"
for part in README.md docs examples; do ln -s "../../../lib/fairwarp/$part" "$root/usr/share/doc/fairwarp/$part"; done

# Another install's command may come earlier on systemd's PATH.
for unit in "$packaging"/*.service; do
  sed '/^# By way of env/d; s,/usr/bin/env fairwarp,/usr/bin/fairwarp,' "$unit" >"$root/lib/systemd/system/${unit##*/}"
done
# A limit that ends jobs is the operator's to choose, so the time limits start as comments.
sed -E '1s/Copy it to .*, and run/Remove the # from a setting to use it, and run/; s/^(defaultTime|maxTime):/# &/' \
  "$packaging/config.yaml" >"$root/etc/fairwarp/config.yaml"
install -D -m 644 "$packaging/debian/needrestart.conf" "$root/etc/needrestart/conf.d/fairwarp.conf"

for script in postinst prerm postrm; do install -m 755 "$packaging/debian/$script" "$root/DEBIAN"; done
sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@SIZE_KIB@/$(du -sk --apparent-size "$root" | cut -f1)/" \
  "$packaging/debian/control" >"$root/DEBIAN/control"
(
  cd "$root"
  find etc -type f | sort | sed 's,^,/,' >DEBIAN/conffiles
  find usr lib -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
)
# Debian 11 and earlier cannot read zstd, and xz takes several times as long to install.
dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$output/fairwarp_${version}_$architecture.deb" >/dev/null
