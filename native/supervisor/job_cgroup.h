#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "supervisor/launch.h"

namespace fairwarp {

enum class MemoryKill { kNone, kOwnLimit, kMachine };

// The cgroup that the daemon made for the job. Without one, every call does the plain thing or nothing.
// The supervisor stays outside it, so that the job's limits never slow or kill the supervisor.
class JobCgroup {
 public:
  explicit JobCgroup(const Launch& launch)
      : path_(launch.cgroup_path), version_(launch.cgroup_version), is_adopted_(launch.adopted) {}

  // As fork(). The child must then call Enter.
  pid_t Fork();
  bool Enter() const;
  void LiftCpuLimits() const;
  MemoryKill KernelMemoryKill() const;
  // Private and shared memory, without the page cache. Nothing unless the group has the memory controller.
  std::optional<int64_t> KernelMemoryBytes() const;
  int64_t KernelMemoryLimitBytes() const;
  void Remove() const;
  // Succeeds only for the last job. A daemon does this itself, when there is one.
  void RemoveParent() const;

 private:
  std::string path_;
  int version_;
  // The memory that a process had before it was moved stays charged to its old group.
  bool is_adopted_;
  bool forked_inside_ = false;
};

}  // namespace fairwarp
