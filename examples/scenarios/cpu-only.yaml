# No GPU work, so it can run anywhere: fairwarp compare cpu-only --live
host: { cores: 2 }
duration: 10s
workloads:
  - { name: build, cpu: 40ms, threads: 16 }
  - { name: analysis, cpu: 20ms, threads: 2, weight: 2 }
  - { name: renderer, cpu: 20ms, targetRate: 30 }
