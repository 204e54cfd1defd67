// The CUDA hook in one process. The program's threads only queue events and wait their turn; a thread of our own,
// the collector, does the bookkeeping and is the only one that calls the driver.
#pragma once

#include <mutex>
#include <string_view>

#include "channel/link.h"
#include "hooks/cuda/bookkeeper.h"
#include "hooks/cuda/event_queue.h"
#include "hooks/cuda/memory_cap.h"
#include "hooks/cuda/records.h"
#include "hooks/cuda/spin_clock.h"
#include "hooks/cuda/swap.h"
#include "hooks/cuda/timed_sections.h"

namespace fairwarp {

class Hook;

// Runs at the entry and at the exit of a driver call.
using Handler = void (*)(Hook& hook, const CUpti_CallbackData& call);

// By the call's name, without the suffix of its per-thread-stream form. Null for a call that is of no interest.
Handler FindLaunchHandler(std::string_view name);
Handler FindCopyHandler(std::string_view name);
Handler FindMemoryHandler(std::string_view name);

class Hook {
 public:
  Hook(Link& link, const Cupti& cupti, const Driver& driver, std::function<void(bool)> watch_every_call);

  // Switches CUPTI's records on or off. After the collector has started, only it may call this.
  CUptiResult SetTracing(bool on);
  bool IsTracing() const { return tracing_.load(std::memory_order_relaxed); }

  void StartCollector();
  // At exit: reports the last records and leaves CUPTI alone from then on.
  void Finish();
  // Stops pacing for good, and says why.
  void Disable(Meter reason, std::string_view detail);
  bool IsDisabled() const { return disabled_.load(std::memory_order_relaxed); }

  // Waits while the process's GPU memory is on the host.
  void WaitUntilResident();

  // kNoGpu for a device that the daemon does not know.
  int GpuOfContext(const CUpti_CallbackData& call);
  int GpuOfDevice(int device);

  // Waits for the job's turn and for room in the GPU's queue.
  void Admit(int gpu);
  void Submit(Call call);
  void NoteUnknownLaunch(const char* name) { unknown_launch_.store(name, std::memory_order_relaxed); }

  // A captured launch runs nothing. Other streams can join a capture, so no launch is followed while any is open.
  void CountCaptures(int change);
  bool IsCapturing() const { return open_captures_.load(std::memory_order_relaxed) > 0; }

  // The hook does not track which graph a capture becomes. So once a collective has been captured, it treats every
  // graph as holding collectives.
  void NoteCapturedCollective() { has_captured_collective_.store(true, std::memory_order_relaxed); }
  bool HasCapturedCollective() const { return has_captured_collective_.load(std::memory_order_relaxed); }

  Link& link() { return link_; }
  const Cupti& cupti() const { return cupti_; }
  Records& records() { return records_; }
  MemoryCap& memory() { return memory_; }
  SpinClock& spin_clock() { return spin_clock_; }
  Swap& swap() { return swap_; }
  TimedSections& timed_sections() { return timed_sections_; }

 private:
  // CUDA can number more devices than the machine has GPUs, as under MIG.
  static constexpr int kMostDevices = 64;

  void WaitForSampler();
  void WaitForRoom(int gpu);
  void RunCollector();
  void FindDevices();
  void SwapIfAsked(std::unique_lock<std::timed_mutex>& collecting);
  int64_t Collect(bool ending);
  void FollowSampler(bool trace_all, int64_t now_ns);
  void PublishKernels();
  void PublishMeter();

  Link& link_;
  const Cupti cupti_;
  const Driver driver_;
  Records records_;
  MemoryCap memory_;
  SpinClock spin_clock_;
  Swap swap_;
  TimedSections timed_sections_;
  Bookkeeper bookkeeper_;
  EventQueue<Call, 8192> calls_;        // Room for 400,000 launches a second between collections.
  std::array<int, kMostDevices> gpus_;  // By CUDA's device number; set before `devices_found_`.
  uint32_t devices_wanted_ = 0;         // Threads wait on these four as futexes.
  uint32_t devices_found_ = 0;
  uint32_t collections_ = 0;
  uint32_t threads_waiting_for_sampler_ = 0;
  std::atomic<int> threads_waiting_for_room_{0};
  int64_t collected_at_ns_ = 0;
  std::atomic<int> open_captures_{0};
  std::atomic<bool> disabled_{false};
  std::atomic<bool> tracing_{false};
  std::atomic<bool> has_captured_collective_{false};
  std::atomic<bool> gave_up_on_devices_{false};
  std::atomic<bool> used_unknown_gpu_{false};
  std::atomic<const char*> unknown_launch_{nullptr};

  // Guards what follows, which is the collector's until Finish.
  std::timed_mutex collecting_;
  bool finished_ = false;
  bool always_traces_;
  Meter published_meter_ = Meter::kMetered;
  int64_t housekeeping_at_ns_ = 0;
};

}  // namespace fairwarp
