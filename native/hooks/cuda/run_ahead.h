// Bounds the work that a process queues on one GPU. Queued work cannot be held back, so this bounds how far a job can
// overrun its share, and how long a newcomer waits for its own.
//
// The wait is for a predicted time and not for a record, so a lost record or a kernel that itself waits for a later
// launch delays the job and never stops it.
#pragma once

#include <algorithm>
#include <atomic>

#include "channel/layout.h"

namespace fairwarp {

// Beside a rival, the queue is just long enough to keep the GPU busy while a thread waits a few milliseconds for a
// core.
constexpr int64_t kContendedRunAheadNs = 20 * kMillisecond;
// Alone, the only cost of a long queue is that a newcomer waits for it, so it may last one period of the control loop.
constexpr int64_t kLoneRunAheadNs = 250 * kMillisecond;

// A thread that found the queue full sleeps until it is down to this, so that short kernels do not cost a sleep each.
constexpr int64_t RefillLevelNs(int64_t limit_ns) { return limit_ns * 3 / 4; }

// Threads may overwrite each other's sums, and the collector soon replaces them with a better one.
class alignas(64) RunAhead {
 public:
  void Add(int64_t entered_ns, int64_t cost_ns) {
    drains_at_ns_.store(std::max(drains_at_ns_.load(kRelaxed), entered_ns) + cost_ns, kRelaxed);
    last_cost_ns_.store(cost_ns, kRelaxed);
  }

  void Correct(int64_t drains_at_ns) { drains_at_ns_.store(drains_at_ns, kRelaxed); }

  // How long until the queue is down to `limit_ns`. There is always room for one launch behind the last.
  int64_t ExcessNs(int64_t limit_ns, int64_t now_ns) const {
    return drains_at_ns_.load(kRelaxed) - now_ns - std::max(limit_ns, last_cost_ns_.load(kRelaxed));
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;

  std::atomic<int64_t> drains_at_ns_{0};
  std::atomic<int64_t> last_cost_ns_{0};
};

}  // namespace fairwarp
