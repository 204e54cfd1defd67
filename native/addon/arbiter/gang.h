// Gang scheduling, for a job whose ranks wait for each other in collectives. A rank is the job's work on one GPU.
//
// A collective spins until every rank has started it, and moves only while all have their GPUs at once. So the gang has
// all its GPUs together, in turns with its rivals, and is stopped only where no rank is left waiting for another.
#pragma once

#include <deque>

#include "addon/arbiter/gpu_arbiter.h"

namespace fairwarp {

class Gang {
 public:
  explicit Gang(int job) : job_(job) {}

  // These take what the hooks have reported, before each step.
  void AddCollective(int process, const Span& span);
  void Observe(int gpu, int process, const ProcessState& state);
  void Count(const CollectiveCounts& launched, int64_t now_ns);

  // Call this before the arbiters charge. It tells them which part of each collective was spinning.
  void ReportCollectives(std::vector<GpuArbiter>& arbiters, int64_t now_ns);
  // Call this after they have charged.
  void ReadStatus(const std::vector<GpuArbiter>& arbiters, int64_t now_ns);
  // Gives the arbiters its order. It begins no turn on `taken_gpus`, and adds its own GPUs while it needs them.
  void Decide(std::vector<GpuArbiter>& arbiters, uint32_t& taken_gpus, int64_t now_ns);

  // A bit for each GPU on which it has a rank. 0 once it has launched no collective for a while.
  uint32_t gpus() const { return gpus_; }
  bool IsInTurn() const { return takes_turns_ && (phase_ == Phase::kDrainingRivals || phase_ == Phase::kRunning); }
  bool takes_turns() const { return takes_turns_; }
  double lag_ns() const { return worst_.lag_ns; }
  const CollectiveCounts& allowed() const { return allowed_; }

 private:
  enum class Phase {
    kWaiting,         // It is held, and its rivals run.
    kDrainingRivals,  // Both are held, until the rivals' queues are nearly empty.
    kRunning,         // Its rivals are held.
    kDraining,        // Both are held, until its own queues are nearly empty.
  };

  struct Collective {
    Span span;
    int process;
  };

  struct Rank {
    int64_t launched = 0;
    int64_t launched_at_ns = 0;
    int64_t launched_when_even = 0;  // Its count at the last moment when no rank was waiting for another.
    std::deque<Collective> collectives;
    size_t reported = 0;  // This many have been reported, and are kept only to match the other ranks' against.
    int64_t pending_since_ns = 0;
    int process = 0;
    RankStatus status;
  };

  template <typename Visit>
  void ForEachRank(Visit visit);
  int64_t LastArrivalNs(const Span& collective) const;
  Phase NextPhase(bool may_begin, int64_t now_ns) const;
  void AllowCollectives(int64_t now_ns);

  const int job_;
  std::array<Rank, kMaxGpus> ranks_;
  uint32_t gpus_ = 0;
  RankStatus worst_;  // All its ranks' statuses combined, taking the worst of each field.
  CollectiveCounts allowed_{};
  Phase phase_ = Phase::kRunning;
  int64_t phase_since_ns_ = 0;
  int64_t moved_at_ns_ = 0;  // When a rank last launched a collective, or was allowed to.
  int64_t wanted_more_at_ns_ = 0;
  int64_t stepped_at_ns_ = 0;
  bool takes_turns_ = false;
  bool is_exchanging_ = false;
};

}  // namespace fairwarp
