#pragma once

#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "supervisor/job_cgroup.h"
#include "supervisor/launch.h"
#include "supervisor/memory_survey.h"

namespace fairwarp {

// Measures the job's memory, and holds the job to its limit where the kernel cannot. While a daemon is sampling the
// job anyway, the watch sleeps until that daemon sees a reason to look.
class MemoryWatch {
 public:
  struct Reading {
    int64_t bytes;
    bool exceeds_limit;
  };

  MemoryWatch(const Launch& launch, const JobCgroup& cgroup, double now);

  // When to call Check next. Infinite if there is no need.
  double DueAt(bool daemon_is_sampling) const;
  void RequestCheck() { requested_ = true; }
  // Returns nothing while a slow measurement goes on in the background.
  std::optional<Reading> Check(const std::vector<pid_t>& processes, double now);
  int64_t peak_bytes() const { return peak_bytes_; }
  // For the job's own output.
  std::string Explain(MemoryKill kill) const;

 private:
  int64_t Measure(const std::vector<pid_t>& processes);

  const JobCgroup& cgroup_;
  const int64_t limit_bytes_;
  const double started_at_;
  double next_check_at_;
  bool requested_ = false;
  bool was_over_ = false;
  int64_t peak_bytes_ = 0;

  // Only Measure touches these, on a thread of its own.
  MemorySurvey survey_;
  int64_t overlap_bytes_ = 0;
  double next_walk_at_ = 0;
  // Last, so that its thread has ended before the rest is destroyed.
  std::future<int64_t> measured_;
};

}  // namespace fairwarp
