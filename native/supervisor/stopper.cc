#include "supervisor/stopper.h"

#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "common/clock.h"
#include "common/files.h"
#include "common/process_tree.h"

namespace fairwarp {
namespace {

// A sleeping thread that has run this long between two looks works in bursts, and counts as busy.
constexpr int64_t kBusyNanoseconds = 200000;
constexpr double kParentPatienceSeconds = 0.01;
constexpr useconds_t kParentPollMicroseconds = 200;

bool CanRun(const std::optional<ProcessStat>& stat) {
  return stat && !stat->exiting && stat->state != 'T' && stat->state != 't';
}

bool HasChildSignal(const std::string& status, std::string_view label) {
  const size_t at = status.find(label);
  return at != std::string::npos && strtoull(status.c_str() + at + label.size(), nullptr, 16) >> (SIGCHLD - 1) & 1;
}

// A process that blocks SIGCHLD and has no handler reads it from a signalfd, as `script` does. It would learn of a
// child's stop from the queued signal, even after the child had been continued.
bool ReadsChildSignals(pid_t process) {
  const std::string status = ReadFile(ProcPath(process, "status"));
  return HasChildSignal(status, "\nSigBlk:") && !HasChildSignal(status, "\nSigCgt:");
}

// A thread that is woken inside wait() looks at its children once more before it stops.
bool AwaitStop(pid_t process) {
  const auto may_be_waiting = [&](pid_t thread) {
    const std::optional<ProcessStat> stat = ReadStat(process, thread);
    return CanRun(stat) && stat->state != 'D';
  };
  for (const double deadline = ClockSeconds() + kParentPatienceSeconds;; usleep(kParentPollMicroseconds)) {
    const std::vector<pid_t> threads = ThreadsOf(process);
    if (std::none_of(threads.begin(), threads.end(), may_be_waiting)) return true;
    if (ClockSeconds() > deadline) return false;
  }
}

}  // namespace

bool Stopper::Stop(const std::vector<pid_t>& processes, Reach reach) {
  const bool again = std::exchange(stopping_, true);
  const size_t stops_before = stops_;
  processes_ = processes;
  for (pid_t process : processes) {
    for (pid_t thread : ThreadsOf(process)) {
      if (traced_.Has(thread)) continue;
      const std::optional<ProcessStat> stat = ReadStat(process, thread);
      if (!CanRun(stat)) continue;
      const bool wanted =
          reach == Reach::kAllThreads || stat->state == 'R' || (again && RanSinceLastLook(process, thread));
      if (!wanted || StopThread(process, thread) || !CanRun(ReadStat(process, thread))) continue;

      // A debugger would report our SIGSTOP, so the debugger is stopped instead. Its program then waits at its next
      // event.
      if (const pid_t debugger = TracerOf(thread)) {
        const pid_t owner = NumberAfter(ReadFile(ProcPath(debugger, "status")), "\nTgid:");
        if (InJob(owner)) StopThread(owner, debugger);
      } else {
        StopBySignal(process);
      }
      break;
    }
  }
  return stops_ > stops_before;
}

void Stopper::Release(double now) {
  stopping_ = false;
  ran_ns_.clear();
  // Children first. Continuing a child erases its stop before its parent can ask.
  for (; !signalled_.empty(); signalled_.pop_back()) kill(signalled_.back(), SIGCONT);
  traced_.Release(now);
}

bool Stopper::HasSignalled(pid_t process) const {
  return std::find(signalled_.begin(), signalled_.end(), process) != signalled_.end();
}

bool Stopper::RanSinceLastLook(pid_t process, pid_t thread) {
  const int64_t ran_ns = atoll(ReadFile(ThreadPath(process, thread, "schedstat")).c_str());
  return ran_ns - ran_ns_.try_emplace(thread, ran_ns).first->second > kBusyNanoseconds;
}

bool Stopper::StopThread(pid_t process, pid_t thread) {
  if (traced_.Has(thread)) return true;
  const bool stopped = traced_.Stop(process, thread);
  stops_ += stopped;
  return stopped;
}

bool Stopper::StopBySignal(pid_t process) {
  const std::optional<ProcessStat> stat = ReadStat(process);
  if (!stat || (InJob(stat->parent) && !StopParent(stat->parent)) || kill(process, SIGSTOP) != 0) return false;
  if (!HasSignalled(process)) {
    signalled_.push_back(process);
    ++stops_;
  }
  return true;
}

// Stops a parent so that it cannot see its child being stopped. Returns false if it might still find out.
bool Stopper::StopParent(pid_t parent) {
  if (ReadsChildSignals(parent)) return false;
  for (pid_t thread : ThreadsOf(parent)) {
    if (!CanRun(ReadStat(parent, thread)) || StopThread(parent, thread)) continue;
    if (TracerOf(thread) || !StopBySignal(parent)) return false;
    break;
  }
  return AwaitStop(parent);
}

bool Stopper::InJob(pid_t process) const {
  return std::find(processes_.begin(), processes_.end(), process) != processes_.end();
}

}  // namespace fairwarp
