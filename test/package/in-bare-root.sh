#!/bin/bash
# Runs as root in the root that scripts/check-packages.sh makes. It adds a user and installs the .deb, so never run it elsewhere.
set -euo pipefail
[ "$0" = /check/in-bare-root.sh ]
fail() { echo "FAILED: $*" >&2; exit 1; }
as_user() { su --login student --command "set -e; $1"; }

# From nothing to a finished job.
within_30_seconds() {
  local started=${EPOCHREALTIME/./} output
  output=$("${@:2}")
  local ms=$(((${EPOCHREALTIME/./} - started) / 1000))
  [[ $output == *"ran as student" ]] || fail "$1 printed: $output"
  echo "     $1 installs and runs a job in $ms ms"
  ((ms < 30000)) || too_slow=$1
}

for program in node nodejs npm cc gcc g++ make python3; do ! command -v $program || fail "this root has $program"; done
useradd --create-home --shell /bin/bash student
first_job='fairwarp run -- sh -c "echo ran as \$(id -un)"'

unpack='mkdir -p ~/.local/fairwarp ~/.local/bin; tar -xzf /check/*.tar.gz -C ~/.local/fairwarp --strip-components=1'
within_30_seconds "the tarball" as_user "$unpack; ln -s ../fairwarp/bin/fairwarp ~/.local/bin; ~/.local/bin/$first_job"
as_user "bash /check/use.sh ~/.local/fairwarp 'rm -r ~/.local/fairwarp; $unpack'"
as_user "rm -r ~/.local"

install_and_run() { apt-get install --yes /check/*.deb && as_user "$first_job"; }
within_30_seconds "the .deb" install_and_run
[ -z "$(dpkg --verify fairwarp)" ] || fail "the installed files differ from their sums"
echo 'maxRunning: 7' >>/etc/fairwarp/config.yaml
bash /check/use.sh /usr/lib/fairwarp 'dpkg --install /check/*.deb'
grep -q 'maxRunning: 7' /var/lib/fairwarp/config.yaml || fail "an upgrade lost the configuration"
as_user "fairwarp stop" >/dev/null

# The shared daemon, as its unit starts it, with the login hook file. Governing needs cgroups, so qemu tries that.
fairwarp serve --multi-user >/tmp/daemon.log 2>&1 &
until [ -S /var/lib/fairwarp/fairwarp.sock ]; do kill -0 $! || fail "$(cat /tmp/daemon.log)"; sleep 0.1; done
fairwarp logins install >/dev/null
[ "$(as_user "$first_job" 2>&1)" = "ran as student" ] || fail "a user's job did not run quietly"
[[ $(fairwarp ps --all --json) == *'"student"'* ]] || fail "that job did not go to the shared daemon"
fairwarp stop --cancel >/dev/null
echo "ok   the shared daemon runs a user's job, with the .deb's configuration and the login hook file"

apt-get purge --yes fairwarp >/dev/null
left=$(find /usr /etc /lib/ -iname '*fairwarp*')
[ -z "$left" ] || fail "purging left $left"
[ -s /var/lib/fairwarp/fairwarp.db ] || fail "purging lost the history"
echo "ok   purging leaves only the history"
[ -z "${too_slow:-}" ] || fail "$too_slow took over 30 s"
