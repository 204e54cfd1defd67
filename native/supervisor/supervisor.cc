#include "supervisor/supervisor.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "common/clock.h"
#include "common/descriptors.h"
#include "common/files.h"
#include "supervisor/child.h"

namespace fairwarp {
namespace {

constexpr int kRetryExitFileMs = 1000;

Fd WatchChildren() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  return Fd(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

int64_t Microseconds(const timeval& time) { return time.tv_sec * int64_t{1000000} + time.tv_usec; }

}  // namespace

Supervisor::Supervisor(const Launch& launch)
    : launch_(launch),
      cgroup_(launch),
      io_(launch),
      notes_(launch),
      memory_(launch, cgroup_, ClockSeconds()),
      progress_("/proc/self/fd/" + std::to_string(kRunDirectoryFd)),
      child_signals_(WatchChildren()) {}

void Supervisor::Run() {
  if (Start()) {
    progress_.Start();
    ReadDaemon();
    if (adopted_) daemon_.Send("started " + std::to_string(tree_->leader()) + "\n");
    while (!tree_->gone() || start_report_) HandleNextEvents();
    progress_.Finish();
  }
  CompleteExit();
  notes_.Close();
  io_.Drain();
  cgroup_.Remove();
  if (tree_) tree_->brake().RemoveFreezer();
  DeliverExit();
  if (!daemon_.connected()) cgroup_.RemoveParent();
  io_.Finish(exit_.code);
}

bool Supervisor::Start() {
  Fd hold_requests = Brake::OpenRequests();
  if (!hold_requests || !exit_file_.Reserve()) {
    exit_.failure = std::string("Cannot write to Fairwarp's state folder: ") + strerror(errno) + ".";
    return false;
  }
  if (launch_.adopted) return Adopt(std::move(hold_requests));
  const std::optional<StandardStreams> streams = io_.Open();
  Child child;
  if (child_signals_ && streams) child = StartChild(launch_, cgroup_, notes_, *streams);
  if (child.pid < 0) {
    exit_.failure = std::string("Cannot create the job's process: ") + strerror(errno) + ".";
    return false;
  }
  close(kAttachedStdinFd);
  io_.set_tree(&tree_.emplace(child.pid, launch_, std::move(hold_requests), notes_));
  start_report_ = std::move(child.report);
  return true;
}

bool Supervisor::Adopt(Fd hold_requests) {
  exit_.failure = adopted_.emplace(launch_).Take();
  if (!exit_.failure.empty()) return false;
  tree_.emplace(launch_.adopted->process.pid, launch_, std::move(hold_requests), notes_, &*adopted_);
  io_.set_tree(&*tree_);
  return true;
}

void Supervisor::HandleNextEvents() {
  enum { kReport, kChildren, kHeartbeat, kHold, kDaemon, kIo, kCount = kIo + JobIo::kEventCount };
  pollfd events[kCount] = {{start_report_.get(), POLLIN, 0},
                           {child_signals_.get(), POLLIN, 0},
                           daemon_.AwaitedHeartbeat(),
                           tree_->brake().Awaited(),
                           daemon_.Awaited()};
  io_.Await(events + kIo);
  poll(events, kCount, MillisecondsUntil(std::min({tree_->DueAt(), io_.DueAt(), memory_.DueAt(daemon_.trusted())})));
  const double now = ClockSeconds();

  if (events[kReport].revents) ReadStartReport();
  if (events[kChildren].revents) {
    signalfd_siginfo signal;
    if (read(child_signals_.get(), &signal, sizeof signal) > 0) tree_->Reap(now);
  }
  if (events[kHeartbeat].revents) FailOpen();
  if (events[kDaemon].revents) ReadDaemon();
  if (events[kHold].revents) tree_->brake().ReadRequests(daemon_.trusted());
  io_.OnReady(events + kIo, now);
  if (now >= memory_.DueAt(daemon_.trusted())) CheckMemory(now);
  tree_->OnDue(now);
}

void Supervisor::CheckMemory(double now) {
  const std::optional<MemoryWatch::Reading> reading = memory_.Check(tree_->Processes(), now);
  if (!reading) return;
  // Nothing is sent to a daemon that has hung, or the connection would be too full to take the job's exit later.
  if (daemon_.trusted()) daemon_.Send("memory " + std::to_string(reading->bytes) + "\n");
  if (!reading->exceeds_limit) return;
  exit_.memory_kill = MemoryKill::kOwnLimit;
  tree_->Terminate(SIGKILL, now);
}

void Supervisor::ReadStartReport() {
  char reason[1024];
  const ssize_t count = read(start_report_.get(), reason, sizeof reason);
  start_report_.Reset();
  notes_.TakeStandardError();
  if (count > 0) {
    exit_.failure.assign(reason, count);
    if (launch_.stderr_path) notes_.Add(exit_.failure);
  } else {
    daemon_.Send("started " + std::to_string(tree_->leader()) + "\n");
  }
}

void Supervisor::ReadDaemon() {
  const DaemonLink::Received received = daemon_.Receive();
  if (!tree_ || tree_->gone()) return;
  for (const std::string& line : received.lines) Obey(line);
  if (received.disconnected) FailOpen();
}

// A supervisor can outlive an upgrade, so commands may be added but never changed. Unknown ones are ignored.
void Supervisor::Obey(const std::string& line) {
  const std::string verb = line.substr(0, line.find(' '));
  std::vector<int64_t> values = ParseNumbers(line.substr(verb.size()));
  values.resize(2);
  if (verb == "watch") {
    daemon_.set_trusted(true);
    daemon_throttles_ = values[0];
  }
  if (verb == "signal-leader") tree_->SignalLeader(values[0]);
  if (verb == "signal-group") tree_->SignalGroup(values[0]);
  if (verb == "signal-descendants") tree_->SignalAllButLeader(values[0]);
  if (verb == "signal-tree") tree_->SignalAll(values[0]);
  if (verb == "note") notes_.Add(line.substr(line.find(' ') + 1));
  if (verb == "terminate") tree_->Terminate(values[0], ClockSeconds() + values[1] / 1000.0);
  if (verb == "terminate") io_.OnTerminating();
  if (verb == "pause") tree_->Pause();
  if (verb == "bypassed") tree_->brake().NoteBypass();
  if (verb == "resume") tree_->brake().Resume();
  if (verb == "check-memory") memory_.RequestCheck();
}

void Supervisor::FailOpen() {
  daemon_.set_trusted(false);
  cgroup_.LiftCpuLimits();
  if (daemon_throttles_) tree_->Widen();
  tree_->brake().Lift();
  daemon_.Send("lifted\n");
}

void Supervisor::CompleteExit() {
  const int status = tree_ ? tree_->leader_status() : W_EXITCODE(kCannotStartStatus, 0);
  exit_.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  exit_.code = exit_.signal ? 128 + exit_.signal : WEXITSTATUS(status);
  if (exit_.code == 0) {
    exit_.memory_kill = MemoryKill::kNone;
  } else if (exit_.memory_kill == MemoryKill::kNone) {
    exit_.memory_kill = cgroup_.KernelMemoryKill();
  }
  if (exit_.memory_kill != MemoryKill::kNone) notes_.Add(memory_.Explain(exit_.memory_kill));
  exit_.ended_at_ms = ClockSeconds(CLOCK_REALTIME) * 1000;
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  exit_.cpu_microseconds = Microseconds(usage.ru_utime) + Microseconds(usage.ru_stime);
  exit_.peak_memory_bytes = std::max<int64_t>(usage.ru_maxrss * int64_t{1024}, memory_.peak_bytes());
  if (tree_ && adopted_) exit_.cpu_microseconds = std::max(0.0, adopted_->cpu_seconds()) * 1e6;
}

// If the disk will not take the status, the supervisor stays until it does or a daemon has been told.
void Supervisor::DeliverExit() {
  const std::string record = ExitRecord(exit_);
  for (;;) {
    const bool stored = exit_file_.Write(record);
    ReadDaemon();
    const bool told = daemon_.Send("ended " + record);
    if (stored || told || !RunIsClaimed()) return;
    pollfd daemon = daemon_.Awaited();
    poll(&daemon, 1, kRetryExitFileMs);
  }
}

}  // namespace fairwarp
