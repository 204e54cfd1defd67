// How long each kernel takes. A kernel is known by a key made from its function and grid, or from its graph.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "channel/layout.h"

namespace fairwarp {

// A context's turn on a shared GPU is thought to last about 2 ms. Most runs of a shorter kernel fit inside one.
constexpr int64_t kShortKernelNs = kMillisecond;

class Cost {
 public:
  void Measure(int64_t span_ns, int64_t now_ns) {
    const bool stretched = IsStretched(span_ns);
    stretched_in_a_row_ = stretched ? stretched_in_a_row_ + 1 : 0;
    if (unstretched_ns_ == 0 || stretched_in_a_row_ > kMostStretchedInARow || unstretched_ns_ > span_ns + kStretchNs) {
      unstretched_ns_ = span_ns;
    } else if (!stretched) {
      unstretched_ns_ += (span_ns - unstretched_ns_) / 8;
    }
    Estimate(span_ns);
    measured_at_ns_ = now_ns;
  }

  // For a span that was inferred and not measured.
  void Estimate(int64_t span_ns) {
    mean_ns_ = std::max<int64_t>(1, mean_ns_ == 0 ? span_ns : mean_ns_ + (span_ns - mean_ns_) / 8);
  }

  // The span to expect, with other contexts' turns included; 0 if unknown.
  int64_t mean_ns() const { return mean_ns_; }
  bool IsFresh(int64_t now_ns) const { return measured_at_ns_ > 0 && now_ns - measured_at_ns_ < 2 * kSecond; }
  bool IsShort() const { return unstretched_ns_ > 0 && unstretched_ns_ < kShortKernelNs; }
  bool IsStretched(int64_t span_ns) const { return span_ns > unstretched_ns_ + kStretchNs; }
  int64_t unstretched_ns() const { return unstretched_ns_; }

 private:
  static constexpr int64_t kStretchNs = 300 * kMicrosecond;
  // After this many, it is the kernel that has grown.
  static constexpr int kMostStretchedInARow = 16;

  int64_t mean_ns_ = 0;
  int64_t unstretched_ns_ = 0;
  int64_t measured_at_ns_ = 0;
  int stretched_in_a_row_ = 0;
};

// What the launching threads know of costs. It is a cache with no lock: a clash only makes one guess wrong.
class Predictions {
 public:
  // A kernel that has yet to finish once is guessed to cost double at each launch, so that a short one is not slowed
  // and a long one cannot be queued a thousand times before its first bill.
  int64_t Predict(uint64_t key) {
    Entry& entry = entries_[key % entries_.size()];
    int64_t stored_ns = entry.key.load(std::memory_order_relaxed) == key ? entry.ns.load(std::memory_order_relaxed) : 0;
    if (stored_ns > 0) return stored_ns;
    const int64_t guess_ns = std::clamp(-2 * stored_ns, kFirstGuessNs, kLargestGuessNs);
    Set(key, -guess_ns);
    return guess_ns;
  }

  void Set(uint64_t key, int64_t ns) {
    Entry& entry = entries_[key % entries_.size()];
    entry.key.store(key, std::memory_order_relaxed);
    entry.ns.store(ns, std::memory_order_relaxed);
  }

 private:
  static constexpr int64_t kFirstGuessNs = 50 * kMicrosecond;
  static constexpr int64_t kLargestGuessNs = 250 * kMillisecond;

  struct Entry {
    std::atomic<uint64_t> key{0};
    std::atomic<int64_t> ns{0};  // Negative for a guess.
  };

  std::array<Entry, 4093> entries_;
};

}  // namespace fairwarp
