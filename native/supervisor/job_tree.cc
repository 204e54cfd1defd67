#include "supervisor/job_tree.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "common/affinity.h"
#include "common/descriptors.h"
#include "common/files.h"
#include "common/process_tree.h"

namespace fairwarp {
namespace {

// A straggler is a process that outlives the job's first one. It has this long to finish by itself, as `tee` would.
constexpr double kStragglerSeconds = 0.2;
// The wait is extended up to this while any straggler is running, waiting for a core or being throttled.
constexpr double kBusyStragglerSeconds = 3;
// The time between the stragglers' TERM and their KILL.
constexpr double kStragglerGraceSeconds = 1;
constexpr double kKillAgainSeconds = 0.2;
constexpr double kAdoptedLookSeconds = 0.25;
constexpr size_t kMostNamedStragglers = 5;

bool IsBusy(pid_t pid) {
  const std::vector<pid_t> threads = ThreadsOf(pid);
  return std::any_of(threads.begin(), threads.end(), [&](pid_t thread) {
    const std::optional<ProcessStat> stat = ReadStat(pid, thread);
    return stat && strchr("RDt", stat->state);
  });
}

std::string NameOf(pid_t pid) {
  std::string name = ReadFile(ProcPath(pid, "comm"));
  name.erase(std::remove_if(name.begin(), name.end(), [](unsigned char byte) { return iscntrl(byte); }), name.end());
  return name;
}

std::string DescribeStragglers(const std::vector<pid_t>& stragglers) {
  std::string names;
  for (size_t i = 0; i < std::min(stragglers.size(), kMostNamedStragglers); ++i) {
    names += (i > 0 ? ", " : "") + NameOf(stragglers[i]);
  }
  if (stragglers.size() > kMostNamedStragglers) {
    names += " and " + std::to_string(stragglers.size() - kMostNamedStragglers) + " more";
  }
  return "The job's command has exited, so what it left running is being ended: " + names +
         ". To let background work finish, end the script with `wait`.";
}

}  // namespace

JobTree::JobTree(pid_t leader, const Launch& launch, Fd hold_requests, const Notes& notes, Adopted* adopted)
    : leader_(leader),
      notes_(notes),
      adopted_(adopted),
      brake_(launch, std::move(hold_requests), [this] { return Processes(); }) {}

std::vector<pid_t> JobTree::Processes() const { return adopted_ ? adopted_->Processes() : DescendantsOf(getpid()); }

template <typename Action>
void JobTree::ForEachProcess(Action action) const {
  std::unordered_set<pid_t> done;
  for (int walk = 0; walk < kMostWalks; ++walk) {
    const size_t done_before = done.size();
    for (pid_t pid : Processes()) {
      if (done.insert(pid).second) action(pid);
    }
    if (done.size() == done_before) return;
  }
}

// Until the leader is reaped, its number cannot name another process or group.
void JobTree::SignalLeader(int signal) const {
  if (adopted_ ? adopted_->HasLeader() : !leader_status_) kill(leader_, signal);
}

void JobTree::SignalGroup(int signal) const {
  // An adopted process may share its group with others that are not the job's.
  if (adopted_) return SignalAll(signal);
  if (!leader_status_) kill(-leader_, signal);
}

void JobTree::SignalAll(int signal) const {
  // A signal that can be caught gets one walk, so that it spares what its own handlers start. That walk comes first,
  // since a later one would miss a process whose parent the signal kills while the walk is under way.
  const bool walks_once = signal != SIGKILL && signal != SIGSTOP && signal != SIGCONT;
  const std::vector<pid_t> processes = walks_once ? Processes() : std::vector<pid_t>{};
  // The group is signalled in one atomic step, which no fork can outrun.
  const bool by_group = !adopted_ && !leader_status_;
  if (by_group) kill(-leader_, signal);
  const auto send = [&](pid_t pid) {
    if (!by_group || getpgid(pid) != leader_) kill(pid, signal);
  };
  if (!walks_once) return ForEachProcess(send);
  for (pid_t pid : processes) send(pid);
}

void JobTree::SignalAllButLeader(int signal) const {
  for (pid_t pid : Processes()) {
    if (pid != leader_) kill(pid, signal);
  }
}

void JobTree::Pause() {
  if (!ending()) brake_.Pause();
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
  brake_.Lift();
  // A process that its own shell has stopped could not act on the signal otherwise.
  SignalAll(SIGCONT);
  kill_at_ = std::fmin(kill_at_, kill_at);
}

void JobTree::Reap(double now) {
  int status;
  pid_t pid;
  while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
    // The stops of the threads that the brake traces are reported here too.
    if (adopted_ || pid != leader_ || leader_status_ || WIFSTOPPED(status)) continue;
    leader_status_ = status;
    leader_exited_at_ = now;
  }
  if (adopted_) return;
  gone_ = pid < 0;
  // A grace period that has begun is not cut short: a script often dies at TERM while the program under it checkpoints.
  if (leader_status_ && !ending()) term_at_ = now + kStragglerSeconds;
}

void JobTree::EndStragglers(double now) {
  std::vector<pid_t> stragglers = Processes();
  const auto has_work = [&](pid_t pid) { return brake_.HasSignalled(pid) || IsBusy(pid); };
  if (now < leader_exited_at_ + kBusyStragglerSeconds && std::any_of(stragglers.begin(), stragglers.end(), has_work)) {
    term_at_ = now + kStragglerSeconds;
    return;
  }
  const auto has_exited = [](pid_t pid) {
    const std::optional<ProcessStat> stat = ReadStat(pid);
    return !stat || (stat->exiting && stat->threads <= 1);
  };
  stragglers.erase(std::remove_if(stragglers.begin(), stragglers.end(), has_exited), stragglers.end());
  if (!stragglers.empty()) notes_.Add(DescribeStragglers(stragglers));
  term_at_ = INFINITY;
  Terminate(SIGTERM, now + kStragglerGraceSeconds);
}

void JobTree::OnDue(double now) {
  brake_.OnDue(now);
  if (now >= look_at_) {
    gone_ = Processes().empty();
    look_at_ = now + kAdoptedLookSeconds;
  }
  if (now >= term_at_) EndStragglers(now);
  if (now >= kill_at_) {
    SignalAll(SIGKILL);
    kill_at_ = now + kKillAgainSeconds;
  }
}

}  // namespace fairwarp
