// One process's end of its job's channel, and the pacer that all hooks share.
#pragma once

#include <string>
#include <string_view>

#include "channel/layout.h"

namespace fairwarp {

// Every wait ends within two seconds of the daemon's last heartbeat. No method takes a lock, and none on the paths
// that launch or present makes a system call unless it has to wait. All are thread-safe unless they say otherwise.
class Link {
 public:
  // The link of this process, or null when it is not in a job or the channel cannot be used; the hook then does
  // nothing. A forked child gets a new link, so call this each time rather than keeping the result.
  static Link* Current() noexcept;

  // Joins the channel at `path`. The link is never freed, since threads may still be in a hook while the process exits.
  static Link* Open(const char* path) noexcept;

  // Counts one unit of work, and waits for as long as the daemon asks between units.
  void FinishUnit(UnitKind kind);

  // Waits while the job is ahead of its share of `gpu`. Call it before submitting work. Ignores kNoGpu.
  void WaitForTurn(int gpu);

  // Call it before launching a collective. False if the channel has no room for the count.
  bool CountCollective(int gpu);

  // Whether the daemon needs the time of every kernel. The daemon that made a channel of version 1 always does.
  bool NeedsTracing(int64_t now_ns) const;

  // Waits while another job has `gpu` to itself, and says so once on standard error. Ignores kNoGpu.
  void WaitToEnter(int gpu);
  bool IsBarredAnywhere() const;

  SwapOrder swap_order() const;

  // Charges GPU time that has just been used, for a hook that knows how long work took but not when it ran.
  // One thread at a time. Ignores kNoGpu.
  void ChargeGpu(int gpu, int64_t duration_ns);

  // One thread at a time.
  void ReportSpan(const Span& span);

  // Whether another job wants `gpu`, or a ceiling applies to it.
  bool IsContended(int gpu, int64_t now_ns) const;

  // Whether the daemon has controlled the job and then gone quiet.
  bool IsDaemonSilent(int64_t now_ns) const;

  int FindGpu(const uint8_t (&uuid)[16]) const;
  int first_gpu() const { return first_gpu_; }

  void SetMeter(Meter meter, std::string_view detail = {});

  // What all the job's processes hold on `gpu`. It may include dead ones until ForgetDeadProcesses is called.
  int64_t JobMemoryBytes(int gpu) const;
  void ForgetDeadProcesses();

  ChannelLayout& channel() { return channel_; }
  Totals& totals() { return channel_.summary.totals; }
  ProcessSlot& slot() { return channel_.slots[slot_]; }

 private:
  Link(ChannelLayout& channel, int slot, const char* path);

  bool IsPaced(UnitKind kind) const;
  bool OwesCollective(int gpu) const;
  void SleepAfterUnit(UnitKind kind);
  void WaitForInterval(UnitKind kind);
  int SlotsUsed() const;

  ChannelLayout& channel_;
  const Control& control_;
  const int slot_;
  const int first_gpu_;
  const bool is_first_version_;
  const std::string path_;
  int64_t charged_until_ns_ = 0;
};

}  // namespace fairwarp
