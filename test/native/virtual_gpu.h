// The hook's timeline and the daemon's arbiter, joined to the double's scheduler on a virtual clock.
#pragma once

#include <list>
#include <memory>
#include <random>

#include "../gpu-double/scheduler.h"
#include "addon/channel_arbiter.h"
#include "hooks/cuda/run_ahead.h"
#include "hooks/cuda/timeline.h"

namespace fairwarp::test {

// Each process launches `kernels`, waits for them, pauses and starts again.
struct Workload {
  int64_t kernel_ns;
  int kernels = 1;
  int processes = 1;
  int64_t pause_ns = 0;
  double lost_fraction = 0;
  double untimed_fraction = 0;
  int64_t late_ns = 0;
};

class VirtualGpu {
 public:
  explicit VirtualGpu(int64_t slice_ns = 2 * kMillisecond) : scheduler_(slice_ns, 20 * kMicrosecond, communicators_) {}

  int Add(const Workload& workload, GpuShare share) {
    for (int index = 0; index < workload.processes; ++index) {
      scheduler_.Join(processes_.emplace_back(*this, workload, jobs_, index).context);
    }
    arbiter.SetShare(jobs_, share);
    return jobs_++;
  }

  // Fractions are of the last run.
  void Run(int64_t duration_ns) {
    duration_ns_ = duration_ns;
    for (int job = 0; job < jobs_; ++job) before_[job] = {BusyNs(job), arbiter.UsageOf(job)};
    for (const int64_t until_ns = now_ns_ + duration_ns; now_ns_ < until_ns; now_ns_ += kTickNs) {
      for (Process& process : processes_) process.Work();
      scheduler_.Advance(now_ns_);
      for (Process& process : processes_) process.Collect();
      if (now_ns_ % (5 * kMillisecond) != 0) continue;
      for (Process& process : processes_) process.Report();
      arbiter.Advance(now_ns_);
    }
  }

  double TrueFraction(int job) const { return (BusyNs(job) - before_.at(job).first) / duration_ns_; }
  double ChargedFraction(int job) const {
    return (arbiter.UsageOf(job).used_ns - before_.at(job).second.used_ns) / duration_ns_;
  }
  double WaitedFraction(int job) const {
    return (arbiter.UsageOf(job).waited_ns - before_.at(job).second.waited_ns) / duration_ns_;
  }
  Meter FirstMeter() const { return processes_.front().timeline.meter(); }

  Arbiter arbiter;

 private:
  static constexpr int64_t kTickNs = 100 * kMicrosecond;

  struct Process {
    Process(VirtualGpu& gpu, const Workload& workload, int job, int index)
        : gpu(gpu),
          workload(workload),
          job(job),
          index(index),
          collect_at_ns(gpu.now_ns_ + gpu.random_() % (4 * kMillisecond)),
          timeline(predictions, [&gpu, job, index](const Span& span) { gpu.arbiter.AddSpan(job, index, span); }) {}

    const gpu_double::Operation& OperationAt(uint64_t position) const {
      return context.queue[position % gpu_double::kQueueDepth];
    }
    bool HasEnded(uint64_t position) const {
      return position < context.scheduled && OperationAt(position).end_ns <= gpu.now_ns_;
    }

    void Work() {
      const int64_t now_ns = gpu.now_ns_;
      if (launched == workload.kernels && HasEnded(context.submitted - 1)) {
        timeline.Add(Call{Call::kStreamSync, kNoGpu, 0, 1, 0, 0, 0, launched_at_ns, now_ns});
        launched = 0;
        resume_at_ns = now_ns + workload.pause_ns * std::uniform_real_distribution(0.5, 1.5)(gpu.random_);
      }
      const int64_t limit_ns = gpu.arbiter.IsContended(job) ? kContendedRunAheadNs : kLoneRunAheadNs;
      while (launched < workload.kernels && now_ns >= resume_at_ns && run_ahead.ExcessNs(limit_ns, now_ns) <= 0) {
        state.held_threads = gpu.arbiter.IsHeld(job);
        if (state.held_threads) return;
        const int64_t predicted_ns = predictions.Predict(1);
        run_ahead.Add(now_ns, predicted_ns);
        timeline.Add(
            Call{Call::kLaunch, 0, static_cast<uint32_t>(context.submitted), 1, 0, 1, predicted_ns, now_ns, now_ns});
        context.queue[context.submitted++ % gpu_double::kQueueDepth] = {now_ns, {workload.kernel_ns}};
        if (state.pending_since_ns == 0) state.pending_since_ns = now_ns;
        ++launched;
        launched_at_ns = now_ns;
      }
    }

    void Collect() {
      const int64_t now_ns = gpu.now_ns_;
      if (now_ns < collect_at_ns) return;
      collect_at_ns = now_ns + 4 * kMillisecond + gpu.random_() % (200 * kMicrosecond);
      for (; HasEnded(recorded); ++recorded) {
        const auto& operation = OperationAt(recorded);
        if (std::bernoulli_distribution(workload.lost_fraction)(gpu.random_)) continue;
        const bool timed = !std::bernoulli_distribution(workload.untimed_fraction)(gpu.random_);
        records.push_back({operation.end_ns + workload.late_ns,
                           {0, static_cast<uint32_t>(recorded), timed * operation.start_ns, timed * operation.end_ns}});
      }
      for (; !records.empty() && records.front().first <= now_ns; records.pop_front())
        timeline.Add(records.front().second, now_ns);
      const Backlog backlog = timeline.Advance(now_ns)[0];
      state.pending_since_ns = backlog.since_ns;
      state.pending_ns = backlog.pending_ns;
      run_ahead.Correct(backlog.drains_at_ns);
    }

    void Report() { gpu.arbiter.Observe(job, index, state, gpu.now_ns_, gpu.now_ns_); }

    VirtualGpu& gpu;
    const Workload workload;
    const int job, index;
    int64_t collect_at_ns;
    gpu_double::SharedContext context{};
    Predictions predictions;
    Timeline timeline;
    RunAhead run_ahead;
    ProcessGpu state{};
    std::deque<std::pair<int64_t, Execution>> records;  // With the time at which each arrives.
    uint64_t recorded = 0;
    int launched = 0;
    int64_t launched_at_ns = 0, resume_at_ns = 0;
  };

  double BusyNs(int job) const {
    double busy_ns = 0;
    for (const Process& process : processes_) busy_ns += process.job == job ? process.context.busy_ns : 0;
    return busy_ns;
  }

  gpu_double::Communicators communicators_;
  gpu_double::Scheduler scheduler_;
  std::minstd_rand random_;
  std::list<Process> processes_;
  std::map<int, std::pair<double, GpuUsage>> before_;
  int jobs_ = 0;
  int64_t now_ns_ = 100 * kSecond;
  int64_t duration_ns_ = 0;
};

}  // namespace fairwarp::test
