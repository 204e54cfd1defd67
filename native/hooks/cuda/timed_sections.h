// Autotuners, such as Triton's and cuDNN's, time each candidate kernel between two events and keep the fastest. A hold
// between those events would be timed too, and a poor kernel kept for good. So the thread waits before the first event
// instead, and the few launches that follow go straight through.
#pragma once

#include <array>
#include <atomic>

#include "channel/shared_memory.h"

namespace fairwarp {

class TimedSections {
 public:
  void NoteEvent(const void* event, bool times) {
    std::atomic<const void*>& entry = EntryOf(event);
    if (times || entry.load(kRelaxed) == event) entry.store(times ? event : nullptr, kRelaxed);
  }

  bool IsTiming(const void* event) { return EntryOf(event).load(kRelaxed) == event; }

  // The rest are about the calling thread. An event ends a section that has had a launch, and otherwise begins one.
  static bool HasLaunched() { return IsOpen() && section_.launches > 0; }
  static void Begin() { section_ = {NowNs() + kLongestSectionNs, 0}; }
  static void End() { section_ = {}; }

  // Whether a launch is inside a section, and so must not wait.
  static bool TakeLaunch() {
    if (IsOpen() && section_.launches < kMostLaunches) return ++section_.launches;
    End();
    return false;
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  // A candidate is a kernel or a few, launched at once. A program that times its whole step is held like any other.
  static constexpr int kMostLaunches = 8;
  static constexpr int64_t kLongestSectionNs = 20 * kMillisecond;

  struct Section {
    int64_t until_ns;
    int launches;
  };

  static bool IsOpen() { return section_.until_ns > 0 && NowNs() < section_.until_ns; }

  std::atomic<const void*>& EntryOf(const void* event) {
    return timing_events_[reinterpret_cast<uintptr_t>(event) % timing_events_.size()];
  }

  inline static thread_local Section section_{};
  // A cache with no lock: a clash only leaves one timing unprotected.
  std::array<std::atomic<const void*>, 4093> timing_events_{};
};

}  // namespace fairwarp
