// All the GPUs of a machine: an arbiter for each, and the gangs that span them. Like them, it has no clock or I/O.
#pragma once

#include "addon/arbiter/gang.h"

namespace fairwarp {

// What a job's hooks are to do. Each has a bit for each GPU, as in Control.
struct JobOrders {
  uint32_t held_gpus = 0;
  uint32_t contended_gpus = 0;
  uint32_t traced_gpus = 0;
  const CollectiveCounts* allowed_collectives = nullptr;  // For a gang, until the next step.
};

class MachineArbiter {
 public:
  explicit MachineArbiter(int gpu_count) : arbiters_(gpu_count) {}

  // What the hooks have reported, to be given before every Advance.
  void CountCollectives(int job, const CollectiveCounts& launched, int64_t now_ns);
  void Observe(int job, int process, const ProcessSlot& slot, int64_t now_ns);
  void AddSpan(int job, int process, Span span);

  void SetShare(int job, int gpu, GpuShare share) { arbiters_[gpu].SetShare(job, share); }

  // Charges the time since the last call and decides whom to hold.
  void Advance(int64_t now_ns);

  JobOrders OrdersFor(int job) const;
  GpuUsage UsageOf(int job, int gpu) const { return arbiters_[gpu].UsageOf(job); }
  // Whether the job is a gang that takes turns or the rival of one, so that its use comes in bursts.
  bool TakesLongTurns(int job) const;
  bool HasContention() const;
  void Remove(int job);

  int gpu_count() const { return arbiters_.size(); }

 private:
  std::vector<GpuArbiter> arbiters_;
  std::map<int, Gang> gangs_;  // Every job that has launched a collective.
};

}  // namespace fairwarp
