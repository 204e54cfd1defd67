#include "supervisor/memory_watch.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "common/clock.h"
#include "common/files.h"
#include "common/process_tree.h"

namespace fairwarp {
namespace {

// Programs allocate fastest as they start, so a young job is watched closely whatever the daemon does.
constexpr double kYouthSeconds = 1;
constexpr double kCloseIntervalSeconds = 0.1;
constexpr double kUsualIntervalSeconds = 0.5;
// Walking the page tables of a large job is slow. This bounds the part of a core that it may take.
constexpr double kLargestCpuFraction = 0.02;

int64_t ResidentBytes(pid_t pid) {
  const auto stat = ParseStat(ReadFile(ProcPath(pid, "stat")));
  return stat ? stat->resident_bytes : 0;
}

// Pages shared with forked workers count once in all, and mapped files, which the kernel can drop, not at all.
int64_t ProportionalBytes(pid_t pid) {
  const std::string rollup = ReadFile(ProcPath(pid, "smaps_rollup"));
  const int64_t kib = NumberAfter(rollup, "\nPss:");
  if (kib < 0) return ResidentBytes(pid);
  return (kib - std::max<int64_t>(0, NumberAfter(rollup, "\nPss_File:"))) * 1024;
}

int64_t Total(const std::vector<pid_t>& tree, int64_t (*bytes_of)(pid_t)) {
  int64_t total = 0;
  for (pid_t pid : tree) total += bytes_of(pid);
  return total;
}

}  // namespace

double MemoryWatch::DueAt(bool daemon_is_sampling) const {
  const bool needed = requested_ || was_over_ || !daemon_is_sampling || next_check_at_ < started_at_ + kYouthSeconds;
  return limit_bytes_ > 0 && needed ? next_check_at_ : INFINITY;
}

bool MemoryWatch::Exceeded(double now) {
  const double cpu_before = ClockSeconds(CLOCK_PROCESS_CPUTIME_ID);
  const std::vector<pid_t> tree = DescendantsOf(getpid());
  int64_t bytes = Total(tree, ResidentBytes);
  if (bytes > limit_bytes_) bytes = Total(tree, ProportionalBytes);
  const bool over = bytes > limit_bytes_;
  // Twice running, because a child between vfork and exec shows all its parent's memory a second time.
  const bool exceeded = over && was_over_;
  if (exceeded) peak_bytes_ = bytes;

  const double cost_seconds = ClockSeconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
  const double interval = now < started_at_ + kYouthSeconds ? kCloseIntervalSeconds : kUsualIntervalSeconds;
  next_check_at_ = now + (over ? kCloseIntervalSeconds : std::max(interval, cost_seconds / kLargestCpuFraction));
  was_over_ = over;
  requested_ = false;
  return exceeded;
}

}  // namespace fairwarp
