#include "supervisor/job_tree.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <unordered_set>

#include "common/affinity.h"
#include "common/descriptors.h"
#include "common/files.h"
#include "common/process_tree.h"

namespace fairwarp {
namespace {

// Time for a helper such as `tee` to finish by itself after the first process has exited, and then to obey TERM.
constexpr double kStragglerSeconds = 0.2;
constexpr double kStragglerGraceSeconds = 1;
constexpr double kKillAgainSeconds = 0.2;
// A walk can miss a process that is forked or orphaned meanwhile. This many are enough for any but a fork bomb.
constexpr int kMostWalks = 8;

template <typename Action>
void ForEachProcess(Action action) {
  std::unordered_set<pid_t> done;
  for (int walk = 0; walk < kMostWalks; ++walk) {
    const size_t done_before = done.size();
    for (pid_t pid : DescendantsOf(getpid())) {
      if (done.insert(pid).second) action(pid);
    }
    if (done.size() == done_before) return;
  }
}

}  // namespace

// Until the leader is reaped, its number cannot name another process or group.
void JobTree::SignalLeader(int signal) const {
  if (!leader_status_) kill(leader_, signal);
}

void JobTree::SignalGroup(int signal) const {
  if (!leader_status_) kill(-leader_, signal);
}

void JobTree::SignalAll(int signal) const {
  // The group is signalled in one atomic step, which no fork can outrun.
  SignalGroup(signal);
  const auto send = [&](pid_t pid) {
    if (leader_status_ || getpgid(pid) != leader_) kill(pid, signal);
  };
  // A signal that can be caught gets one walk, so that it spares what its own handlers start.
  if (signal == SIGKILL || signal == SIGSTOP || signal == SIGCONT) return ForEachProcess(send);
  for (pid_t pid : DescendantsOf(getpid())) send(pid);
}

void JobTree::SignalAllButLeader(int signal) const {
  for (pid_t pid : DescendantsOf(getpid())) {
    if (pid != leader_) kill(pid, signal);
  }
}

void JobTree::Pause() {
  if (std::isfinite(DueAt())) return;
  paused_ = true;
  SignalAll(SIGSTOP);
}

void JobTree::Continue() {
  paused_ = false;
  SignalAll(SIGCONT);
}

void JobTree::Widen() const {
  const std::string stored = ReadFile(kNarrowedFile, kRunDirectoryFd);
  if (stored.size() != sizeof(cpu_set_t)) return;
  cpu_set_t narrowed;
  memcpy(&narrowed, stored.data(), sizeof narrowed);
  const cpu_set_t all = OwnAffinity();
  ForEachProcess([&](pid_t pid) {
    for (pid_t thread : ThreadsOf(pid)) ReplaceAffinity(thread, narrowed, all);
  });
}

void JobTree::Terminate(int signal, double kill_at) {
  SignalAll(signal);
  Continue();
  kill_at_ = std::fmin(kill_at_, kill_at);
}

void JobTree::Reap(double now) {
  int status;
  pid_t pid;
  while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
    if (pid == leader_ && !leader_status_) leader_status_ = status;
  }
  gone_ = pid < 0;
  // A grace that is already running holds: a script often dies at TERM while the program under it checkpoints.
  if (leader_status_ && !std::isfinite(DueAt())) term_at_ = now + kStragglerSeconds;
}

void JobTree::OnDue(double now) {
  if (now >= term_at_) {
    term_at_ = INFINITY;
    Terminate(SIGTERM, now + kStragglerGraceSeconds);
  }
  if (now >= kill_at_) {
    SignalAll(SIGKILL);
    kill_at_ = now + kKillAgainSeconds;
  }
}

}  // namespace fairwarp
