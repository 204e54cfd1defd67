#!/bin/bash
# Uses each part of an installed package that could be missing from it.
#   bash use.sh INSTALLED_FOLDER UPGRADE_COMMAND
set -euo pipefail
installed=$1 upgrade=$2
cd "$(mktemp -d)"

expect() {
  local output
  output=$(eval "$3" 2>&1) && [[ $output == *"$2"* ]] || { echo "FAILED: $1: $output" >&2; exit 1; }
  echo "ok   $1"
}

greet() { echo "greetings"; }
export -f greet
expect "a job has the shell's functions" greetings "fairwarp run -- bash -c greet"
expect "and its limit on open files" 777 "ulimit -Sn 777; fairwarp run -- sh -c 'ulimit -Sn'"
expect "a job has a terminal" /dev/pts/ "script -qec 'fairwarp run --pty -- tty' /dev/null </dev/null"
expect "the frame hook loads" libfairwarp-frames.so "fairwarp run --frames -- cat /proc/self/maps"
expect "the CUDA hook loads" libfairwarp-cuda.so "LD_PRELOAD=$installed/build-hooks/lib/libfairwarp-cuda.so cat /proc/self/maps"
expect "doctor says how to get CUPTI" cuda-cupti "fairwarp doctor"

fairwarp slurm install "$PWD/slurm" >/dev/null
printf '#!/bin/sh\n#SBATCH --output=batch.out\nsrun echo "a step of $SLURM_JOB_NAME"\n' >batch.sh
expect "Slurm's commands run a step" "a step of batch.sh" "slurm/sbatch --wait batch.sh && slurm/squeue && cat batch.out"

url=$(fairwarp token --link | grep -o 'http://[^/]*')
get="for (const path of process.argv.slice(1)) console.log(await (await fetch('$url' + path)).text())"
for page in '/:<script' '/api/v1/openapi.json:"Job"' '/metrics:# TYPE fairwarp'; do
  expect "the monitor serves ${page%%:*}" "${page#*:}" "$installed/libexec/node --input-type=module -e \"$get\" ${page%%:*}"
done
# This loads every command, and so every library that one imports.
expect "bash completes" submit \
  'source <(fairwarp completions bash); COMP_WORDS=(fairwarp subm) COMP_CWORD=1; _fairwarp; echo "${COMPREPLY[@]}"'
expect "etcd's client has its files" ready \
  "cd $installed && libexec/node -e 'new (require(\"etcd3\").Etcd3)().close(); console.log(\"ready\")'"

job=$(fairwarp submit -- sh -c 'touch started; until [ -e upgraded ]; do sleep 0.1; done; echo outlived')
until [ -e started ]; do sleep 0.1; done
eval "$upgrade" >/dev/null
fairwarp stop >/dev/null
expect "a job outlives an upgrade" outlived "fairwarp run -- touch upgraded && fairwarp wait $job && fairwarp logs $job"
fairwarp stop >/dev/null
