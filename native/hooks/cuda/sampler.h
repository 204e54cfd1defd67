// Decides when kernels are traced. Tracing slows them, so a job that has its GPUs to itself is traced only in samples.
//
// Samples are measured in work launched and not in time, since a program can queue seconds of work in a millisecond.
// They also bound that queue: the next sample, and the work behind it, waits until the last one has run.
#pragma once

#include <algorithm>
#include <atomic>
#include <limits>
#include <utility>

#include "channel/layout.h"

namespace fairwarp {

class Sampler {
 public:
  // These three are for the program's threads. One that must wait does so until the collector has called Advance.
  void AddWork(int64_t expected_ns) { work_ns_.fetch_add(expected_ns, kRelaxed); }
  bool MustWait() const { return work_ns_.load(kRelaxed) >= limit_ns_.load(kRelaxed); }
  // The program has waited for the GPU, so its queue is short again.
  void NoteDrained() {
    if (const int64_t window_ns = window_ns_.load(kRelaxed))
      limit_ns_.store(work_ns_.load(kRelaxed) + window_ns, kRelaxed);
  }

  // For a CUPTI in which the end of each sample is a small risk to the program. NVML keeps the estimates true.
  void SampleRarely() { gap_in_samples_ = kRareGapInSamples; }

  struct View {
    bool trace_all;
    bool awaits_records;
    bool loses_records;
    bool has_waiter;
    int64_t typical_span_ns;
  };

  // Returns whether to trace from now on. Call Release once that is so.
  bool Advance(const View& view, int64_t now_ns) {
    const int64_t work_ns = work_ns_.load(kRelaxed);
    const bool waits = view.has_waiter && MustWait();
    if (view.trace_all) {
      Begin(Phase::kAll, now_ns);
    } else if (phase_ == Phase::kAll) {
      BeginGap(view, 0, now_ns);
    } else if (phase_ == Phase::kGap) {
      // At most a window of work was queued ahead of the last sample, so its records are due within that time. If
      // records are being lost, give up on them sooner, before the GPU runs out of work.
      const int64_t timeout_ns = window_ns_.load(kRelaxed) * (view.loses_records ? 0.75 : 1.5);
      const bool last_has_run = !view.awaits_records || now_ns > began_ns_ + timeout_ns;
      if (last_has_run && (waits || now_ns > gap_ends_ns_)) Begin(Phase::kSample, now_ns);
    } else {
      if (work_ns == began_work_ns_) began_ns_ = now_ns;
      const bool has_lasted = phase_ == Phase::kSample && now_ns > began_ns_ + kLongestSampleNs;
      if (MustWait() || has_lasted) BeginGap(view, phase_ == Phase::kSample ? work_ns - began_work_ns_ : 0, now_ns);
    }
    return phase_ != Phase::kGap;
  }

  // Lets the waiting threads go on.
  void Release() {
    if (next_limit_ns_ > 0) limit_ns_.store(std::exchange(next_limit_ns_, 0), kRelaxed);
  }

 private:
  enum class Phase { kFirstSample, kSample, kGap, kAll };

  static constexpr auto kRelaxed = std::memory_order_relaxed;
  // The first sample is longer. It learns most of the program's kernels, and leaves a short job's figures exact.
  static constexpr int64_t kFirstSampleNs = 100 * kMillisecond;
  // A sample is this much work, which is a step of a small model or a few layers of a large one.
  static constexpr int64_t kSampleNs = 20 * kMillisecond;
  // A program that launches little ends its sample by the clock instead.
  static constexpr int64_t kLongestSampleNs = 2 * kSampleNs;
  // Where tracing costs a tenth, tracing one part in 50 costs 0.2%.
  static constexpr int64_t kGapInSamples = 50;
  // One sample in five minutes, which is about as often as a profiler would start and stop.
  static constexpr int64_t kRareGapInSamples = 300 * kGapInSamples;
  // A window is the work that may be launched untraced without waiting for the GPU. A program that never waits can have
  // two windows queued, which a newcomer would have to sit through, so a window is shorter than a gap.
  static constexpr int64_t kWindowInSamples = 30;
  static constexpr int64_t kLongestWindowNs = 2 * kSecond;

  void Begin(Phase phase, int64_t now_ns) {
    phase_ = phase;
    began_ns_ = now_ns;
    began_work_ns_ = work_ns_.load(kRelaxed);
    window_ns_.store(0, kRelaxed);
    next_limit_ns_ = phase == Phase::kAll ? std::numeric_limits<int64_t>::max() : began_work_ns_ + kSampleNs;
  }

  void BeginGap(const View& view, int64_t sampled_ns, int64_t now_ns) {
    Begin(Phase::kGap, now_ns);
    const int64_t sample_ns = std::max({kSampleNs, sampled_ns, view.typical_span_ns});
    const int64_t window_ns = std::min(kWindowInSamples * sample_ns, kLongestWindowNs);
    gap_ends_ns_ = now_ns + gap_in_samples_ * sample_ns;
    window_ns_.store(window_ns, kRelaxed);
    next_limit_ns_ = began_work_ns_ + window_ns;
  }

  std::atomic<int64_t> work_ns_{0};
  std::atomic<int64_t> limit_ns_{kFirstSampleNs};
  std::atomic<int64_t> window_ns_{0};  // How much may be launched between waits for the GPU; 0 while tracing.

  Phase phase_ = Phase::kFirstSample;
  int64_t gap_in_samples_ = kGapInSamples;
  int64_t began_ns_ = 0;
  int64_t began_work_ns_ = 0;
  int64_t gap_ends_ns_ = 0;
  int64_t next_limit_ns_ = 0;
};

}  // namespace fairwarp
