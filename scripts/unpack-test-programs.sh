#!/bin/sh
# Unpacks Debian's sshd and Podman into a folder for the client tests, which find them in FOLDER/bin on PATH.
# Installing these packages would change the machine's ssh, PAM and login settings.
#   sh scripts/unpack-test-programs.sh FOLDER
set -eu
mkdir -p "$1/packages" "$1/bin"
folder=$(cd "$1" && pwd)
chmod 755 "$folder" "$folder/bin"
cd "$folder/packages"
apt-get download -qq openssh-server libwrap0 podman conmon crun catatonit libsubid4 libyajl2 libgpgme11 libassuan0 libdevmapper1.02.1
for package in *.deb; do dpkg-deb --extract "$package" "$folder"; done
libraries=$(echo "$folder"/usr/lib/*-linux-gnu "$folder"/lib/*-linux-gnu | tr ' ' :)
for program in usr/sbin/sshd usr/bin/podman usr/bin/conmon usr/bin/crun; do
  printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "$libraries" "$folder/$program" >"$folder/bin/${program##*/}"
  chmod 755 "$folder/bin/${program##*/}"
done
ln -sf ../usr/bin/catatonit "$folder/bin"
