// Decides who used a GPU, from spans that overlap because each includes the turns of other contexts.
#pragma once

#include <map>
#include <vector>

#include "channel/layout.h"

namespace fairwarp {

struct JobSpan {
  Span span;
  int job;
  int process;
  bool held;  // The job was kept from submitting.
};

struct GpuUsage {
  double used_ns = 0;
  double waited_ns = 0;
};

using UsageByJob = std::map<int, GpuUsage>;

// Adds each job's part of [from_ns, to_ns) to `usage`. The times used never add up to more than that period.
void Sweep(const std::vector<JobSpan>& spans, int64_t from_ns, int64_t to_ns, UsageByJob& usage);

}  // namespace fairwarp
