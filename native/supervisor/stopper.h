#pragma once

#include <sys/types.h>

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "supervisor/traced_threads.h"

namespace fairwarp {

// Keeps a job from running, with no privileges and without its noticing.
//
// It stops threads with ptrace. Where that is refused, it sends SIGSTOP, but only while the process's parent is itself
// stopped and cannot see that. A process that cannot be stopped unnoticed is left running.
class Stopper {
 public:
  // A stop can cut a system call short, so throttling spares the threads that are asleep.
  enum class Reach { kBusyThreads, kAllThreads };

  // Takes the job's processes, parents first, and returns whether it stopped anything. A later call stops more.
  bool Stop(const std::vector<pid_t>& processes, Reach reach);
  void Release(double now);
  bool HasSignalled(pid_t process) const;
  // When to call Release again, for the threads that could not yet be let go.
  double DueAt() const { return stopping_ ? INFINITY : traced_.DueAt(); }

 private:
  bool RanSinceLastLook(pid_t process, pid_t thread);
  bool StopThread(pid_t process, pid_t thread);
  bool StopBySignal(pid_t process);
  bool StopParent(pid_t parent);
  bool InJob(pid_t process) const;

  bool stopping_ = false;
  std::vector<pid_t> processes_;
  TracedThreads traced_;
  std::vector<pid_t> signalled_;
  std::unordered_map<pid_t, int64_t> ran_ns_;
  size_t stops_ = 0;
};

}  // namespace fairwarp
