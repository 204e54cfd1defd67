#pragma once

#include <sys/types.h>

#include <cmath>
#include <unordered_set>
#include <vector>

namespace fairwarp {

// Threads that the supervisor has stopped with ptrace. Such a stop sends no signal, and only the tracer is told of it,
// so no parent can notice it. A thread is traced only for as long as it is stopped.
class TracedThreads {
 public:
  // False if the kernel refuses, or the thread has gone. The thread stops when it is next scheduled.
  bool Stop(pid_t process, pid_t thread);
  bool Has(pid_t thread) const { return ids_.count(thread); }

  // Lets the threads go, the latest first. One that has yet to reach its stop is left for a later call.
  void Release(double now);
  // When to call Release again.
  double DueAt() const { return due_at_; }

 private:
  struct Thread {
    pid_t process;
    pid_t id;
  };

  std::vector<Thread> threads_;
  std::unordered_set<pid_t> ids_;
  double due_at_ = INFINITY;
  double retry_seconds_ = 0;
};

// The thread that traces this one, or 0.
pid_t TracerOf(pid_t thread);

}  // namespace fairwarp
