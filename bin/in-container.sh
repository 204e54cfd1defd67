# Runs a job's command in Apptainer or Podman. It runs as the job's owner, so their PATH chooses the runtime.
#   sh in-container.sh IMAGE gpus|no-gpus [rw|ro PATH]... -- COMMAND...
# Its variables have a prefix, so that they overwrite none of the job's.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }
fail() {
  printf 'fairwarp: %s\n' "$1" >&2
  exit 127
}
# Both runtimes read --mount as a line of CSV.
field() { printf '"%s=%s"' "$1" "$(printf %s "$2" | sed 's/"/""/g')"; }
mount_of() { printf 'type=bind,%s,%s%s' "$(field source "$2")" "$(field destination "$2")" "$([ "$1" = rw ] || echo ,ro)"; }

# Prints the first of the programs that is installed.
first_of() {
  for fw_program; do has "$fw_program" && echo "$fw_program" && return; done
  :
}

fw_image=$1 fw_gpus=$2
shift 2
case $fw_image in
*.sif | library://* | oras://* | shub://*) fw_choices='apptainer singularity' ;;
*) if [ -e "$fw_image" ]; then fw_choices='apptainer singularity'; else fw_choices='podman apptainer singularity'; fi ;;
esac
fw_choices=${FAIRWARP_CONTAINER_RUNTIME:-$fw_choices}
fw_runtime=$(first_of $fw_choices)
[ -n "$fw_runtime" ] || fail "--image needs one of these on the job's PATH, and found none: $fw_choices."

# The mounts' flags go round to the end of the arguments, then the runtime's own, and last the command.
fw_left=$#
while [ "$1" != -- ]; do
  if [ -e "$2" ]; then set -- "$@" --mount "$(mount_of "$1" "$2")"; fi
  shift 2
  fw_left=$((fw_left - 2))
done
shift
fw_left=$((fw_left - 1))
if [ "$PWD" != / ]; then set -- "$@" --mount "$(mount_of rw "$PWD")"; fi

case ${fw_runtime##*/} in
podman)
  set -- "$@" --rm --replace --name "fairwarp-${FAIRWARP_JOB_ID:-$$}" --interactive --log-driver none
  # With no cgroup of its own, the container stays in the job's, and is shared and limited with it.
  set -- "$@" --cgroups disabled --network host --security-opt label=disable
  # Podman's own holds 64 MB, which is too little for a data loader.
  set -- "$@" --volume /dev/shm:/dev/shm
  set -- "$@" --env-host --workdir "$PWD" --umask "$(umask)" --entrypoint '' --annotation run.oci.keep_original_groups=1
  # A user with no subordinate ids can only be root inside, which outside is still that user.
  if [ "$(id -u)" != 0 ] && grep -qs -e "^$(id -un):" -e "^$(id -u):" /etc/subuid; then
    set -- "$@" --userns keep-id --user "$(id -u):$(id -g)"
  else
    set -- "$@" --user 0:0
  fi
  # As the container's first process, the program would ignore TERM unless it had a handler.
  fw_init=$(first_of catatonit /usr/libexec/podman/catatonit)
  if [ -n "$fw_init" ]; then set -- "$@" --init --init-path "$(command -v "$fw_init")"; fi
  if [ -t 0 ]; then set -- "$@" --tty; fi
  if [ "$fw_gpus" = gpus ] && grep -rqs nvidia.com/gpu /etc/cdi /var/run/cdi; then
    set -- "$@" --device nvidia.com/gpu=all
  elif [ "$fw_gpus" = gpus ]; then
    echo 'fairwarp: The container has no GPU. Podman needs: nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml' >&2
  fi
  set -- "$@" "$fw_image"
  fw_verb='--cgroup-manager cgroupfs run'
  ;;
*)
  if [ "$fw_gpus" = gpus ]; then set -- "$@" --nv; fi
  case $fw_image in
  *://* | *.sif | docker-archive:* | docker-daemon:* | oci-archive:* | oci:*) ;;
  *) [ -e "$fw_image" ] || fw_image=docker://$fw_image ;;
  esac
  set -- "$@" --pwd "$PWD" "$fw_image"
  fw_verb=exec
  ;;
esac

while [ "$fw_left" -gt 0 ]; do
  set -- "$@" "$1"
  shift
  fw_left=$((fw_left - 1))
done
exec "$fw_runtime" $fw_verb "$@"
