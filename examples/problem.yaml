# Two teams share 16 cores and two GPUs. Try: fairwarp solve examples/problem.yaml --efficiency 3
resources: { cpu: 16, gpu0: 1, gpu1: 1 }
groups: { vision: 2, nlp: 1 }
workloads:
  # A demand is what one unit of rate takes: here core-seconds and GPU-seconds for each step, request or file.
  - { name: trainer, group: vision, demand: { cpu: 0.6, gpu0: 0.09 }, weight: 3 }
  - { name: viewer, group: vision, demand: { cpu: 0.004, gpu0: 0.003 }, maxRate: 30 }
  - { name: decoder, group: vision, demand: { cpu: 0.5 } }
  - { name: sweep, group: nlp, demand: { cpu: 0.05, gpu0: 0.01, gpu1: 0.02 } }
  - { name: server, group: nlp, demand: { cpu: 0.02, gpu1: 0.008 }, minRate: 40 }
