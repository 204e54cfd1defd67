#pragma once

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "channel/shared_memory.h"

namespace fairwarp {

// Counts the CPU time that threads burn inside calls that wait for a GPU, which is not demand for the CPU.
class SpinClock {
 public:
  explicit SpinClock(int64_t& total_ns) : total_ns_(total_ns) {}

  // `work_ns` is how much of the call's CPU time is expected to be real work.
  void Enter(int64_t work_ns = 0) {
    clockid_t clock;
    if (entered_ || pthread_getcpuclockid(pthread_self(), &clock) != 0) return;
    for (Waiter& waiter : waiters_) {
      int64_t expected = kFree;
      if (!waiter.counted_ns.compare_exchange_strong(expected, kTaken)) continue;
      waiter.clock = clock;
      waiter.counted_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID) + work_ns;
      entered_ = &waiter;
      return;
    }
  }

  void Leave() {
    if (!entered_) return;
    const int64_t counted_ns = entered_->counted_ns.exchange(kFree);
    Add(total_ns_, std::max<int64_t>(0, ReadClockNs(CLOCK_THREAD_CPUTIME_ID) - counted_ns));
    entered_ = nullptr;
  }

  // From another thread, so that a wait of many seconds is counted as it goes. Returns whether any thread waits.
  bool CountSoFar() {
    bool any_waits = false;
    for (Waiter& waiter : waiters_) {
      int64_t counted_ns = waiter.counted_ns;
      if (counted_ns <= kFree) continue;
      any_waits = true;
      const int64_t cpu_ns = ReadClockNs(waiter.clock);
      if (cpu_ns > counted_ns && waiter.counted_ns.compare_exchange_strong(counted_ns, cpu_ns)) {
        Add(total_ns_, cpu_ns - counted_ns);
      }
    }
    return any_waits;
  }

 private:
  static constexpr int64_t kFree = 0;
  static constexpr int64_t kTaken = -1;

  struct Waiter {
    std::atomic<int64_t> counted_ns{kFree};
    std::atomic<clockid_t> clock{0};
  };

  inline static thread_local Waiter* entered_ = nullptr;
  int64_t& total_ns_;
  std::array<Waiter, 64> waiters_;
};

}  // namespace fairwarp
