// What the hook decides, apart from CUPTI, threads and the clock: when to trace, when to flush, how much may be queued
// and what to tell the daemon. Tests run it on a virtual clock.
#pragma once

#include <vector>

#include "hooks/cuda/estimates.h"
#include "hooks/cuda/kernel_table.h"
#include "hooks/cuda/run_ahead.h"
#include "hooks/cuda/sampler.h"
#include "hooks/cuda/timeline.h"

namespace fairwarp {

class Bookkeeper {
 public:
  Bookkeeper(ProcessSlot& slot, const Timeline::Report& report)
      : slot_(slot), timeline_(predictions_, report), estimates_(report) {}

  // These are for the program's threads, and take no lock.

  // Gives a call that has just returned its cost, and counts it against the queue. It then goes to Add.
  void Submit(Call& call);
  // How long until the GPU's queue is down to `limit_ns`.
  int64_t ExcessNs(int gpu, int64_t limit_ns, int64_t now_ns) const {
    return run_ahead_[gpu].ExcessNs(limit_ns, now_ns);
  }
  // False once records have stopped coming. The process can then pay off no debt, so it must not be held.
  bool IsMetered() const { return metered_.load(std::memory_order_relaxed); }
  Sampler& sampler() { return sampler_; }

  // The rest are for the collector.

  void Add(const Call& call);
  void Add(const Execution& execution, int64_t now_ns);
  // Whether it is time to ask CUPTI for records. If it returns true, the caller must flush.
  bool TakeFlush(bool tracing, int64_t now_ns);
  // Reports spans, and writes the process's state to its slot.
  void Advance(int64_t now_ns, bool program_waits, bool ending = false);
  // Whether to trace from now on. Release the sampler once that is so.
  bool ChooseTracing(bool trace_all, bool has_waiter, int64_t now_ns);
  // The untraced kernels since the last call. Those that no sample has seen have no name.
  std::vector<KernelTotal> TakeUntraced();

  const Timeline& timeline() const { return timeline_; }

 private:
  ProcessSlot& slot_;
  Predictions predictions_;
  std::array<RunAhead, kMaxGpus> run_ahead_;
  Sampler sampler_;
  std::atomic<bool> metered_{true};

  Timeline timeline_;
  Estimates estimates_;
  int64_t flushed_at_ns_ = 0;
  bool has_new_records_ = false;
};

}  // namespace fairwarp
