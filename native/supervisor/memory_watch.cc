#include "supervisor/memory_watch.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>

#include "common/clock.h"

namespace fairwarp {
namespace {

// Programs allocate fastest as they start, so a young job is watched closely whatever the daemon does.
constexpr double kYouthSeconds = 1;
constexpr double kCloseIntervalSeconds = 0.1;
constexpr double kUsualIntervalSeconds = 0.5;
// Walking the page tables of a large job is slow. This bounds the part of a core that it may take.
constexpr double kLargestCpuFraction = 0.02;
constexpr std::chrono::milliseconds kQuickMeasurement{1};
constexpr double kPollSeconds = 0.02;

std::string SizeOf(int64_t bytes) {
  const double mib = bytes / 1048576.0;
  char text[32];
  snprintf(text, sizeof text, mib < 1024 ? "%.0f MiB" : "%.1f GiB", mib < 1024 ? mib : mib / 1024);
  return text;
}

}  // namespace

MemoryWatch::MemoryWatch(const Launch& launch, const JobCgroup& cgroup, double now)
    : cgroup_(cgroup),
      limit_bytes_(launch.watched_memory_bytes),
      started_at_(now),
      next_check_at_(now + kCloseIntervalSeconds) {}

double MemoryWatch::DueAt(bool daemon_is_sampling) const {
  const bool watching = was_over_ || !daemon_is_sampling || next_check_at_ < started_at_ + kYouthSeconds;
  return requested_ || measured_.valid() || (limit_bytes_ > 0 && watching) ? next_check_at_ : INFINITY;
}

std::optional<MemoryWatch::Reading> MemoryWatch::Check(const std::vector<pid_t>& processes, double now) {
  if (!measured_.valid()) {
    requested_ = false;
    // If no thread can be made, this is deferred, and `get` below does the work.
    measured_ = std::async(&MemoryWatch::Measure, this, processes);
  }
  if (measured_.wait_for(kQuickMeasurement) == std::future_status::timeout) {
    next_check_at_ = now + kPollSeconds;
    return std::nullopt;
  }
  const int64_t bytes = measured_.get();
  const bool over = limit_bytes_ > 0 && bytes > limit_bytes_;
  // It must be over in two checks in a row, because a child between vfork and exec shows all its parent's memory a
  // second time.
  const bool exceeded = over && was_over_;
  if (exceeded) peak_bytes_ = bytes;
  next_check_at_ = now + (over || now < started_at_ + kYouthSeconds ? kCloseIntervalSeconds : kUsualIntervalSeconds);
  was_over_ = over;
  return Reading{bytes, exceeded};
}

int64_t MemoryWatch::Measure(const std::vector<pid_t>& processes) {
  if (const std::optional<int64_t> counted = cgroup_.KernelMemoryBytes(); counted && limit_bytes_ == 0) return *counted;
  const int64_t total = survey_.Take(processes);
  const auto estimate = [&] { return std::max(total - overlap_bytes_, survey_.LargestPartBytes()); };
  if (limit_bytes_ > 0 && survey_.LargestPartBytes() > limit_bytes_) return estimate();
  // The overlap is measured afresh before a job is found over its limit, since an old figure could be too low.
  const bool seems_over = limit_bytes_ > 0 && estimate() > limit_bytes_;
  if (seems_over || ClockSeconds() >= next_walk_at_) {
    const double cpu_before = ClockSeconds(CLOCK_THREAD_CPUTIME_ID);
    overlap_bytes_ = survey_.OverlapBytes();
    next_walk_at_ = ClockSeconds() + (ClockSeconds(CLOCK_THREAD_CPUTIME_ID) - cpu_before) / kLargestCpuFraction;
  }
  return estimate();
}

std::string MemoryWatch::Explain(MemoryKill kill) const {
  if (kill == MemoryKill::kMachine)
    return "The machine ran out of memory, and the kernel killed a process of this job.";
  const std::string cause =
      peak_bytes_ > 0 ? "using " + SizeOf(peak_bytes_) + " of memory, over its limit of " + SizeOf(limit_bytes_)
                      : "reaching its memory limit of " + SizeOf(cgroup_.KernelMemoryLimitBytes());
  return "The job was killed for " + cause + ". Ask for more with --mem.";
}

}  // namespace fairwarp
