# fairwarp submit examples/mix.yaml
# Each key of a job is one of submit's flags, in camelCase.
defaults:
  time: 2m
jobs:
  - name: compress
    command: head -c 100M /dev/urandom | xz -T8 >/dev/null
  - name: count
    command: [python3, -c, "print(sum(range(10**9)))"]
    weight: 3
  - name: report
    command: echo "both have finished"
    after: [compress, count]
