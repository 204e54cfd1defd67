#include "addon/throttled_job.h"

#include <signal.h>

#include <algorithm>
#include <cerrno>

#include "common/affinity.h"
#include "common/clock.h"
#include "common/files.h"
#include "common/hold_requests.h"

namespace fairwarp {
namespace {

// Threads that were asleep when the job was stopped may use this much before it is stopped again.
constexpr double kToleratedLeakSeconds = 0.0005;
// A job that runs on through this many stops in a row has a process that cannot be stopped, such as one under gdb.
constexpr int kUnstoppableSteps = 5;
constexpr double kLongestLeakyStopSeconds = 0.5;

cpu_set_t FirstCores(const cpu_set_t& all, int count) {
  cpu_set_t first{};
  for (int cpu = 0; cpu < CPU_SETSIZE && count > 0; ++cpu) {
    if (!CPU_ISSET(cpu, &all)) continue;
    CPU_SET(cpu, &first);
    --count;
  }
  return first;
}

}  // namespace

ThrottledJob::ThrottledJob(pid_t supervisor, pid_t leader, std::string run_directory)
    : meter_(supervisor, run_directory),
      leader_(leader),
      run_directory_(std::move(run_directory)),
      step_began_at_(ClockSeconds()) {}

void ThrottledJob::EndStep(double now) {
  const double step_seconds = now - std::exchange(step_began_at_, now);
  const double used = meter_.used_seconds() - std::exchange(used_before_, meter_.used_seconds());
  const double queued = meter_.queued_seconds() - std::exchange(queued_before_, meter_.queued_seconds());
  if (step_seconds <= 0) return;
  leaked_seconds_ += used;
  if (stopped_) stopped_seconds_ += turn_.wanted_cores() * step_seconds;
  // An adopted job's first sample holds its whole past, which is no debt to the others.
  const bool first_sample = used == used_before_;
  const double scale = first_sample && used > step_seconds ? step_seconds / used : 1;
  turn_.Record(used * scale, queued * scale, step_seconds);
  // What it used while nothing held it is no debt, or it would be stopped for long afterwards.
  if (std::exchange(released_, false)) turn_.credit_seconds = turn_.allowance_seconds = 0;
}

void ThrottledJob::Apply(double now) {
  if (turn_.width == kStopped) return Stop(now);
  if (turn_.width == kUnrestricted || turn_.width != narrowed_width_) Widen(now);
  if (turn_.width != narrowed_width_) Narrow(turn_.width, now);
  if (stopped_) stopped_ = !Request(kReleaseRequest);
}

void ThrottledJob::Stop(double now) {
  if (!stopped_ || leaked_seconds_ <= kToleratedLeakSeconds) {
    leaky_steps_ = 0;
    leaky_since_ = now;
    if (stopped_) return;
  } else if (++leaky_steps_ >= kUnstoppableSteps) {
    if (narrowed_width_ == kUnrestricted) Narrow(1, now);
    // It can never repay its debt, and the processes that did stop must not wait for that.
    if (now > leaky_since_ + kLongestLeakyStopSeconds) released_ = true;
  }
  leaked_seconds_ = 0;
  stopped_ = Request(kHoldRequest) || stopped_;
}

// Returns false if the request must be made again.
bool ThrottledJob::Request(char request) {
  if (!hold_requests_) {
    // Open for reading too, so that writing raises no SIGPIPE once the supervisor has gone.
    const int fifo = open((run_directory_ + "/" + kHoldRequestsFile).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fifo < 0 && errno != ENOENT) return false;
    hold_requests_.Reset(fifo);
  }
  if (hold_requests_) return write(hold_requests_.get(), &request, 1) == 1;
  meter_.Signal(request == kHoldRequest ? SIGSTOP : SIGCONT, leader_);
  return true;
}

void ThrottledJob::Release() {
  turn_.width = kUnrestricted;
  released_ = true;
  if (!stopped_ && !narrowed_to_) return;
  const double now = ClockSeconds();
  meter_.Sample(now);
  Apply(now);
}

void ThrottledJob::Narrow(int width, double now) {
  const cpu_set_t all = OwnAffinity();
  meter_.Sample(now, /*thorough=*/true);
  const std::vector<pid_t> threads = meter_.Threads();
  // A job that places its own threads keeps its placement.
  if (!std::all_of(threads.begin(), threads.end(), [&](pid_t thread) { return HasAffinity(thread, all); })) return;
  const cpu_set_t cores = FirstCores(all, width);
  if (!StoreNarrowed(cores)) return;
  for (pid_t thread : threads) sched_setaffinity(thread, sizeof cores, &cores);
  narrowed_to_ = cores;
  narrowed_width_ = width;
}

void ThrottledJob::Widen(double now) {
  if (!narrowed_to_) return;
  const cpu_set_t all = OwnAffinity();
  meter_.Sample(now, /*thorough=*/true);
  for (pid_t thread : meter_.Threads()) ReplaceAffinity(thread, *narrowed_to_, all);
  if (std::exchange(narrowed_width_, kUnrestricted) != kUnrestricted) return;
  narrowed_to_.reset();
  // No thread has an empty set, so the supervisor will match none.
  StoreNarrowed(cpu_set_t{});
}

bool ThrottledJob::StoreNarrowed(const cpu_set_t& cores) {
  if (!narrowed_file_) {
    narrowed_file_.Reset(open((run_directory_ + "/" + kNarrowedFile).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  }
  return pwrite(narrowed_file_.get(), &cores, sizeof cores, 0) == sizeof cores;
}

}  // namespace fairwarp
