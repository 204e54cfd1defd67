// Works out who used a GPU. Jobs' spans overlap, because each includes other contexts' time slices. A sweep line passes
// over them in order of time, and models the driver's round robin to say whose each slice was.
#pragma once

#include <map>
#include <vector>

#include "channel/layout.h"

namespace fairwarp {

struct JobSpan {
  enum Source {
    kKernels,
    kFrames,  // A frame's GPU time, whose length is measured but whose start is a guess.
    kHold,    // The job was kept from submitting.
  };

  Span span;
  int job;
  int process;
  Source source = kKernels;
};

struct GpuUsage {
  double used_ns = 0;
  double waited_ns = 0;
};

using UsageByJob = std::map<int, GpuUsage>;

// Goes through a GPU's time from start to end. A copy can look ahead, and leaves the original where it was.
class Sweep {
 public:
  // Adds each job's part of the time from here to `to_ns`. The times used never add up to more than has passed.
  void Advance(const std::vector<JobSpan>& spans, int64_t to_ns);
  void SkipTo(int64_t at_ns) { position_ns_ = at_ns; }
  void Forget(int job) { usage_.erase(job); }

  int64_t position_ns() const { return position_ns_; }
  const UsageByJob& usage() const { return usage_; }

 private:
  using ProcessKey = std::pair<int, int>;  // A job, and a process of it.

  // Kernels of one process that followed each other without a gap.
  struct Burst {
    int64_t previous_end_ns = 0;
    int64_t end_ns = 0;
    int64_t slice_at_ns = 0;  // When its latest time slice is thought to have begun.
    int64_t waited_ns = 0;    // For how long the next burst has been waiting to begin.
    double owed_ns = 0;       // How much less it has been charged than an equal part of the time.

    bool HasEnded(int64_t at_ns) const;
  };

  struct Context;
  struct Job;

  void DivideUpTo(std::vector<Context>& contexts, std::vector<Job>& jobs, int64_t until_ns);
  void MeasureSlice(const Context& returning, const std::vector<Context>& contexts);
  const Context* FollowSlices(std::vector<Context>& contexts, int64_t& until_ns);
  void Charge(std::vector<Context>& contexts, std::vector<Job>& jobs, const Context* running, int64_t until_ns);
  void MakeUpShortfall(Context& context, std::vector<Context>& contexts, std::vector<Job>& jobs);

  int64_t position_ns_ = 0;
  int64_t latest_slice_at_ns_ = 0;
  int64_t unclear_at_ns_ = 0;  // When the GPU was last idle or drawing frames, which hides the time slices.
  int64_t slice_ns_ = kTimeSliceNs;
  UsageByJob usage_;
  std::map<ProcessKey, Burst> bursts_;
};

}  // namespace fairwarp
