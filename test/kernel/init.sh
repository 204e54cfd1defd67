#!/busybox sh
# The guest's first process. It lays a scratch layer over the machine's files, installs the checkout and starts systemd.
set -e
/busybox mkdir -p /bin /proc /machine /scratch /guest
/busybox mount -t proc proc /proc
/busybox --install -s /bin
for module in $(cat /modules); do insmod "/$module"; done

share=ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000
mount -t 9p -o $share machine /machine
mount -t tmpfs tmpfs /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/machine,upperdir=/scratch/upper,workdir=/scratch/work overlay /guest

cd /guest
mkdir -p opt/fairwarp opt/node var/lib/fairwarp
mount -t 9p -o $share checkout opt/fairwarp
mount -t 9p -o $share node opt/node
# The machine's own services, disks, users' files and daemon have no place here.
for folder in etc/systemd/system etc/systemd/user lib/systemd/system-generators home usr/local/bin var/lib/fairwarp var/log; do
  mount -t tmpfs -o mode=755 tmpfs $folder
done
for folder in tmp var/tmp; do mount -t tmpfs tmpfs $folder; done
rm -f etc/fstab .dockerenv
cp /guest.mjs usr/local/bin
cp /spin usr/bin
cp -r /packages opt
ln -s /opt/node/node usr/local/bin/node
ln -s /opt/fairwarp/bin/fairwarp.js usr/local/bin/fairwarp
cp opt/fairwarp/packaging/*.service etc/systemd/system
# Nothing else that runs at boot is needed, and emulating it is slow.
ln -s /dev/null etc/systemd/system/timers.target
mkdir etc/systemd/system/sysinit.target.wants
for unit in $(ls lib/systemd/system/sysinit.target.wants); do
  ln -s /dev/null "etc/systemd/system/sysinit.target.wants/$unit"
done

cat >etc/systemd/system/check.service <<'UNIT'
[Unit]
Wants=systemd-journald.service dbus.service systemd-logind.service systemd-user-sessions.service
After=dbus.service systemd-logind.service systemd-user-sessions.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
ExecStart=/bin/sh -c 'node /usr/local/bin/guest.mjs; echo "guest exited with $$?"'
StandardOutput=file:/dev/console
UNIT
umount /proc
exec switch_root /guest /lib/systemd/systemd
