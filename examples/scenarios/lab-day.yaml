# Two users on two GPUs, with arrivals, a departure and a job that changes phase.
host: { cores: 16, gpus: 2 }
duration: 120s
users: { vision: 2, nlp: 1 }
workloads:
  - name: trainer
    user: vision
    cpu: 300ms
    gpu: 60ms
    threads: 8
    device: 0
    variation: 0.03
    phases:
      - { at: 70s, cpu: 900ms, gpu: 20ms } # validation, which is mostly decoding
      - { at: 90s, cpu: 300ms, gpu: 60ms }
  - { name: preprocess, user: vision, cpu: 500ms, threads: 32, start: 20s, stop: 100s }
  - { name: sweep, user: nlp, cpu: 30ms, gpu: 15ms, processes: 4, threads: 8, device: 1 }
  - { name: notebook, user: nlp, cpu: 20ms, gpu: 20ms, alternates: true, device: 0, start: 40s }
  - { name: inference, user: nlp, cpu: 4ms, gpu: 3ms, maxRate: 40, targetRate: 40, device: 1 }
