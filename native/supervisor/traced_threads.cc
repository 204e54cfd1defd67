#include "supervisor/traced_threads.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/files.h"
#include "common/process_tree.h"

namespace fairwarp {
namespace {

constexpr double kFirstRetrySeconds = 0.001;
constexpr double kSlowestRetrySeconds = 0.05;
constexpr suseconds_t kSeizePatienceMicroseconds = 50000;

// A seccomp filter may answer ptrace by killing the caller, so under one a child tries it first.
bool MayCallPtrace() {
  if (prctl(PR_GET_SECCOMP) <= 0) return true;
  const pid_t probe = fork();
  if (probe == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    ptrace(PTRACE_SEIZE, 0, nullptr, nullptr);
    _exit(0);
  }
  int status = -1;
  return probe > 0 && waitpid(probe, &status, 0) == probe && status == 0;
}

sigjmp_buf seize_abandoned;

// Seizing waits for an exec in that process to finish, while the exec may be waiting for us to reap a sibling that we
// already trace. The kernel restarts the call after any signal, so the only way out is to jump from a handler.
void SeizeOrGiveUp(pid_t thread) {
  struct sigaction give_up {};
  give_up.sa_handler = [](int) { siglongjmp(seize_abandoned, 1); };
  sigaction(SIGALRM, &give_up, nullptr);
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  const itimerval patience{{}, {0, kSeizePatienceMicroseconds}};
  const itimerval never{};

  if (sigsetjmp(seize_abandoned, /*savesigs=*/1) == 0) {
    setitimer(ITIMER_REAL, &patience, nullptr);
    sigprocmask(SIG_UNBLOCK, &alarm, nullptr);
    ptrace(PTRACE_SEIZE, thread, nullptr, nullptr);
    // At once, so that the thread has the least time in which to run while traced.
    ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
    setitimer(ITIMER_REAL, &never, nullptr);
    sigprocmask(SIG_BLOCK, &alarm, nullptr);
  }
}

// The kernel restarts most system calls after a stop, but fails a few, such as epoll_wait, with EINTR.
// This has it restart those too, unless a signal handler is about to run.
void RestartInterruptedCall([[maybe_unused]] pid_t thread) {
#ifdef __x86_64__
  constexpr long kRestartUnlessHandled = -514;
  constexpr unsigned long kNativeCodeSegment = 0x33;
  user_regs_struct registers;
  if (ptrace(PTRACE_GETREGS, thread, nullptr, &registers) != 0 || registers.cs != kNativeCodeSegment) return;
  const long call = registers.orig_rax;
  // An interrupted close has already given up its descriptor.
  if (call < 0 || call == SYS_close || static_cast<long>(registers.rax) != -EINTR) return;
  registers.rax = kRestartUnlessHandled;
  ptrace(PTRACE_SETREGS, thread, nullptr, &registers);
#endif
}

// False unless the thread is ours and has stopped.
bool Detach(pid_t thread) {
  siginfo_t cause;
  if (ptrace(PTRACE_GETSIGINFO, thread, nullptr, &cause) != 0) return false;
  // A signal that arrived before our interruption stopped the thread first, and must still be delivered.
  const long signal = cause.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : cause.si_signo;
  RestartInterruptedCall(thread);
  return ptrace(PTRACE_DETACH, thread, nullptr, signal) == 0;
}

// The supervisor's main loop reaps a traced thread that has exited, which passes its status on to its parent.
bool IsOursAndAlive(pid_t thread) {
  const std::optional<ProcessStat> stat = ReadStat(thread);
  return stat && !stat->exiting && TracerOf(thread) == getpid();
}

}  // namespace

pid_t TracerOf(pid_t thread) {
  return std::max<int64_t>(0, NumberAfter(ReadFile(ProcPath(thread, "status")), "\nTracerPid:"));
}

bool TracedThreads::Stop(pid_t process, pid_t thread) {
  static const bool allowed = MayCallPtrace();
  due_at_ = INFINITY;
  if (Has(thread)) return true;
  if (!allowed) return false;
  SeizeOrGiveUp(thread);
  // This succeeds only for a thread that we trace, and asking twice makes one stop.
  if (ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) != 0) return false;
  threads_.push_back({process, thread});
  ids_.insert(thread);
  return true;
}

void TracedThreads::Release(double now) {
  std::vector<Thread> late;
  for (auto thread = threads_.rbegin(); thread != threads_.rend(); ++thread) {
    if (Detach(thread->id)) continue;
    if (IsOursAndAlive(thread->id)) {
      late.push_back(*thread);
    } else if (IsOursAndAlive(thread->process)) {
      // A thread that calls exec takes over its process's number.
      late.push_back({thread->process, thread->process});
    }
  }
  threads_.assign(late.rbegin(), late.rend());
  ids_.clear();
  for (const Thread& thread : threads_) ids_.insert(thread.id);
  retry_seconds_ = std::isfinite(due_at_) ? std::min(2 * retry_seconds_, kSlowestRetrySeconds) : kFirstRetrySeconds;
  due_at_ = threads_.empty() ? INFINITY : now + retry_seconds_;
}

}  // namespace fairwarp
