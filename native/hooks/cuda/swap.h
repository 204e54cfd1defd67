// Moves the process's GPU memory to the host when the daemon asks, and back, through the driver's checkpoint calls.
//
// The process checkpoints itself, so the daemon needs neither the driver nor any power over the process. While the
// memory is away the driver blocks every call for good, so the hook stops each call first and tells the daemon of it.
#pragma once

#include <atomic>
#include <functional>

#include "channel/link.h"

namespace fairwarp {

class Swap {
 public:
  // `watch_every_call` turns callbacks on or off for the driver calls that the hook otherwise ignores.
  Swap(Link& link, std::function<void(bool)> watch_every_call);

  // These are for the program's threads.

  // Notes a call after which NVIDIA's checkpoints do not work, such as one that allocates managed memory.
  void RuleOut(SwapState reason);
  // Call it at the entry of every driver call. It waits while the memory is away.
  void WaitUntilResident();

  // The rest are for the collector.

  // Tells the daemon that the process can swap, if the driver has the calls.
  void Offer();
  // If the daemon has asked for a swap, stops the program's driver calls and returns true. Run must then follow.
  bool Begin();
  // Copies the memory out, and returns once it is back.
  void Run();
  bool IsUnderWay() const { return stops_calls_.load(std::memory_order_acquire); }

 private:
  // All four take a process id and a structure of options, which may be null.
  using CheckpointCall = int (*)(int, void*);

  bool CopyOut();
  void CopyBackWhenAllowed();
  void SetState(SwapState state, int error = 0);

  Link& link_;
  const std::function<void(bool)> watch_every_call_;
  CheckpointCall lock_, checkpoint_, restore_, unlock_;
  std::atomic<SwapState> obstacle_{SwapState::kResident};
  std::atomic<bool> stops_calls_{false};
  std::atomic<bool> is_wanted_{false};
};

}  // namespace fairwarp
