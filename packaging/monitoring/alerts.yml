# Alert rules for Prometheus. FairwarpDown expects the scrape job to be called "fairwarp".
groups:
  - name: fairwarp
    rules:
      - alert: FairwarpDown
        expr: up{job="fairwarp"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its jobs run on without limits, and none start."

      - alert: FairwarpCannotStartJobs
        expr: fairwarp_faulty == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A fault keeps jobs from starting on {{ $labels.instance }}. `fairwarp nodes` names it."

      - alert: FairwarpRestarting
        expr: changes(fairwarp_start_time_seconds[30m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "The daemon on {{ $labels.instance }} has restarted {{ $value }} times in half an hour."

      - alert: FairwarpJobsLost
        expr: increase(fairwarp_jobs_ended_total{state="lost"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has lost track of jobs. `fairwarp ps --state lost` lists them."

      - alert: FairwarpControlLate
        expr: rate(fairwarp_control_late_steps_total[5m]) / rate(fairwarp_control_steps_total[5m]) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the control steps on {{ $labels.instance }} are late."

      - alert: FairwarpUnfair
        expr: avg_over_time(fairwarp_score[5m]) / avg_over_time(fairwarp_best_score[5m]) < 0.8
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The shares on {{ $labels.instance }} reach only {{ $value | humanizePercentage }} of the best score."

      - alert: FairwarpMemoryNearlyFull
        expr: fairwarp_memory_used_bytes / fairwarp_memory_capacity_bytes > 0.95
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Jobs hold {{ $value | humanizePercentage }} of the memory on {{ $labels.instance }}."

      - alert: FairwarpGpuHot
        expr: fairwarp_gpu_temperature_celsius > 85
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is at {{ $value }} °C."

      - alert: FairwarpOutsideLoad
        expr: avg_over_time(fairwarp_resource_outside_ratio[10m]) > 0.5
        for: 30m
        labels: { severity: info }
        annotations:
          summary: >-
            Programs outside Fairwarp take {{ $value | humanizePercentage }} of {{ $labels.resource }} on
            {{ $labels.instance }}.

      # A job counts as idle only where the daemon has --idle-after.
      - alert: FairwarpIdleGpuMemory
        expr: fairwarp_idle_gpu_memory_bytes > 2 ^ 30
        for: 1h
        labels: { severity: info }
        annotations:
          summary: >-
            Idle jobs of {{ $labels.user }} hold {{ $value | humanize1024 }}B of GPU memory on {{ $labels.instance }}.

      # Jobs that are held, or that wait for a start time or another job, count too.
      - alert: FairwarpLongWait
        expr: fairwarp_queue_oldest_seconds > 2 * 86400
        labels: { severity: info }
        annotations:
          summary: "A job at {{ $labels.instance }} was submitted {{ $value | humanizeDuration }} ago, and still waits."

      - alert: FairwarpLeftDrained
        expr: fairwarp_draining == 1
        for: 1d
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} has been draining or drained for a day."
