// How long each kernel takes. A kernel is known by a key made from its function and grid, or from its graph.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <string>

#include "channel/layout.h"

namespace fairwarp {

// The mean span of a kernel's latest runs, with other contexts' time slices included. One function and grid can have
// any number of lengths, so this is only for predicting. A kernel is charged by its own record wherever it has one.
class Cost {
 public:
  void Measure(int64_t span_ns, int64_t now_ns) {
    Estimate(span_ns);
    measured_at_ns_ = now_ns;
  }

  // For a span that was inferred and not measured.
  void Estimate(int64_t span_ns) {
    const int64_t runs = std::clamp(kMemoryNs / std::max<int64_t>(1, mean_ns_), kLeastMemoryRuns, kMostMemoryRuns);
    runs_ = std::min(runs_ + 1, runs);
    mean_ns_ = std::max<int64_t>(1, mean_ns_ + (span_ns - mean_ns_) / runs_);
  }

  // 0 if unknown.
  int64_t mean_ns() const { return mean_ns_; }
  bool IsFresh(int64_t now_ns) const { return measured_at_ns_ > 0 && now_ns - measured_at_ns_ < kFreshNs; }

  const std::string* name = nullptr;

 private:
  // A short kernel is averaged over several time slices, or its mean would jump at each interruption. A long one
  // follows within a few runs when a rival comes or goes.
  static constexpr int64_t kMemoryNs = 16 * kTimeSliceNs;
  static constexpr int64_t kLeastMemoryRuns = 3, kMostMemoryRuns = 64;
  // A measurement is trusted for twice the usual time between samples.
  static constexpr int64_t kFreshNs = 2 * kSecond;

  int64_t mean_ns_ = 0;
  int64_t runs_ = 0;
  int64_t measured_at_ns_ = 0;
};

// What the launching threads know of costs. It is a cache with no lock: a clash only makes one guess wrong.
class Predictions {
 public:
  // A kernel that has yet to finish once is guessed to cost double at each launch, so that a short one is not slowed
  // and a long one cannot be queued a thousand times before it is first charged.
  int64_t Predict(uint64_t key) {
    Entry& entry = entries_[key % entries_.size()];
    int64_t stored_ns = entry.key.load(std::memory_order_relaxed) == key ? entry.ns.load(std::memory_order_relaxed) : 0;
    if (stored_ns > 0) return stored_ns;
    const int64_t guess_ns = std::clamp(-2 * stored_ns, kFirstGuessNs, kLargestGuessNs);
    Set(key, -guess_ns);
    return guess_ns;
  }

  // Makes no guess of its own: a kernel that has never been timed is taken to be like the others.
  int64_t Expect(uint64_t key) const {
    const Entry& entry = entries_[key % entries_.size()];
    const int64_t stored_ns =
        entry.key.load(std::memory_order_relaxed) == key ? entry.ns.load(std::memory_order_relaxed) : 0;
    return stored_ns > 0 ? stored_ns : typical_ns_.load(std::memory_order_relaxed);
  }

  void SetTypical(int64_t ns) { typical_ns_.store(ns, std::memory_order_relaxed); }

  void Set(uint64_t key, int64_t ns) {
    Entry& entry = entries_[key % entries_.size()];
    entry.key.store(key, std::memory_order_relaxed);
    entry.ns.store(ns, std::memory_order_relaxed);
  }

 private:
  // From a typical short kernel, the guess reaches all that a lone job may queue after a dozen launches.
  static constexpr int64_t kFirstGuessNs = 50 * kMicrosecond;
  static constexpr int64_t kLargestGuessNs = 250 * kMillisecond;

  struct Entry {
    std::atomic<uint64_t> key{0};
    std::atomic<int64_t> ns{0};  // Negative for a guess.
  };

  std::array<Entry, 4093> entries_;  // A prime, which spreads the keys, and far more than a model has kernels.
  std::atomic<int64_t> typical_ns_{kFirstGuessNs};
};

}  // namespace fairwarp
