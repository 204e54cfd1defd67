// Lets a client start a daemon that takes nothing from the client's circumstances. src/cli/submission/on-demand.ts
// describes the call.
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "addon/exports.h"
#include "common/files.h"

namespace fairwarp {
namespace {

constexpr rlim_t kUsualStackBytes = 8 << 20;

// Each step does what the kernel allows, and a refusal leaves things as they were.
void ShedInheritance(const Napi::CallbackInfo&) {
  for (int fd : ListNumbered("/proc/self/fd")) {
    if (fd > STDERR_FILENO) fcntl(fd, F_SETFD, FD_CLOEXEC);
  }

  // The cores of init, which leaves out any that the administrator has set aside.
  cpu_set_t cores{};
  cpu_set_t own{};
  if (sched_getaffinity(1, sizeof cores, &cores) == 0 && sched_getaffinity(0, sizeof own, &own) == 0) {
    CPU_OR(&cores, &cores, &own);
    sched_setaffinity(0, sizeof cores, &cores);
  }

  for (const int resource :
       {RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_AS, RLIMIT_NPROC, RLIMIT_NICE, RLIMIT_STACK}) {
    rlimit limit;
    if (getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = resource == RLIMIT_STACK ? std::min(kUsualStackBytes, limit.rlim_max) : limit.rlim_max;
    setrlimit(resource, &limit);
  }
  setpriority(PRIO_PROCESS, 0, 0);
  const sched_param no_priority{};
  sched_setscheduler(0, SCHED_OTHER, &no_priority);
  constexpr int kThisThread = 1;
  constexpr int kDefaultIoPriority = 0;
  syscall(SYS_ioprio_set, kThisThread, 0, kDefaultIoPriority);
  umask(022);
}

const Exports kExports([](Napi::Env env, Napi::Object exports) {
  exports["shedInheritance"] = Napi::Function::New(env, ShedInheritance);
});

}  // namespace
}  // namespace fairwarp
