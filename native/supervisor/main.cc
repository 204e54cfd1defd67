#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "common/descriptors.h"
#include "common/files.h"
#include "supervisor/supervisor.h"

namespace fairwarp {
namespace {

// The daemon may itself have inherited descriptors that are not closed on exec.
void CloseStrayDescriptors() {
  constexpr long kCloseRange = 436;
  if (syscall(kCloseRange, kFirstUnusedFd, ~0U, 0) == 0) return;
  for (int fd : ListNumbered("/proc/self/fd")) {
    if (fd >= kFirstUnusedFd) close(fd);
  }
}

// Only KILL ends a supervisor early. At shutdown the job gets its own TERM, and its status is still recorded.
void BlockSignals() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  // A throttled job stops and continues many times a second, which is no reason to wake.
  struct sigaction exits_only {};
  exits_only.sa_handler = SIG_DFL;
  exits_only.sa_flags = SA_NOCLDSTOP;
  sigaction(SIGCHLD, &exits_only, nullptr);
}

}  // namespace
}  // namespace fairwarp

int main() {
  using namespace fairwarp;
  const std::optional<Launch> launch = ReadLaunch(kLaunchFd);
  if (!launch) {
    fputs("fairwarp-supervisor is started by the Fairwarp daemon. To run a job, use \"fairwarp run\".\n", stderr);
    return 2;
  }
  close(kLaunchFd);
  CloseStrayDescriptors();
  BlockSignals();
  umask(077);
  // Orphans come to us and not to init, so the whole job stays beneath this process.
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || chdir("/") != 0) return 1;
  Supervisor(*launch).Run();
  return 0;
}
