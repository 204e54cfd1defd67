#include "supervisor/job_cgroup.h"

#include <signal.h>
#include <sys/syscall.h>

#include "common/fd.h"
#include "common/files.h"

namespace fairwarp {
namespace {

// Spelled out, so that this builds against headers older than Linux 5.7.
constexpr long kClone3 = 435;
constexpr uint64_t kCloneIntoCgroup = 0x200000000;
struct CloneArguments {
  uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid, set_tid_size, cgroup;
};

pid_t ForkInto(const std::string& cgroup_path) {
  const Fd cgroup(open(cgroup_path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!cgroup) return -1;
  CloneArguments arguments{};
  arguments.flags = kCloneIntoCgroup;
  arguments.exit_signal = SIGCHLD;
  arguments.cgroup = cgroup.get();
  return syscall(kClone3, &arguments, sizeof arguments);
}

}  // namespace

// Moving a whole process between cgroups waits for an RCU grace period, which takes longer than a short job.
// Being born in the group (v2), or moving oneself as a single thread (v1), does not.
pid_t JobCgroup::Fork() {
  const pid_t pid = version_ == 2 ? ForkInto(path_) : -1;
  forked_inside_ = pid >= 0;
  return forked_inside_ ? pid : fork();
}

bool JobCgroup::Enter() const {
  return version_ == 0 || forked_inside_ || WriteSetting(path_ + (version_ == 1 ? "/tasks" : "/cgroup.procs"), "0");
}

void JobCgroup::LiftCpuLimits() const {
  if (version_ == 1) {
    WriteSetting(path_ + "/cpu.cfs_quota_us", "-1");
    WriteSetting(path_ + "/cpu.shares", "1024");
  } else if (version_ == 2) {
    WriteSetting(path_ + "/cpu.max", "max");
    WriteSetting(path_ + "/cpu.weight", "100");
  }
}

// `oom_kill` counts the victims of any shortage, and `oom` only the times that this group met its own limit.
MemoryKill JobCgroup::KernelMemoryKill() const {
  const std::string events = version_ == 2 ? ReadFile(path_ + "/memory.events") : "";
  if (NumberAfter(events, "\noom_kill ") <= 0) return MemoryKill::kNone;
  return NumberAfter(events, "\noom ") > 0 ? MemoryKill::kOwnLimit : MemoryKill::kMachine;
}

std::optional<int64_t> JobCgroup::KernelMemoryBytes() const {
  if (is_adopted_) return std::nullopt;
  const std::string stat = "\n" + (version_ == 2 ? ReadFile(path_ + "/memory.stat") : "");
  const int64_t private_bytes = NumberAfter(stat, "\nanon ");
  return private_bytes < 0 ? std::nullopt : std::optional(private_bytes + NumberAfter(stat, "\nshmem "));
}

int64_t JobCgroup::KernelMemoryLimitBytes() const { return atoll(ReadFile(path_ + "/memory.max").c_str()); }

void JobCgroup::Remove() const {
  if (version_ != 0) rmdir(path_.c_str());
}

void JobCgroup::RemoveParent() const {
  if (version_ != 0) rmdir(path_.substr(0, path_.rfind('/')).c_str());
}

}  // namespace fairwarp
