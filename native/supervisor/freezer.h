#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "supervisor/launch.h"

namespace fairwarp {

// Pauses a job with a cgroup freezer, which no process can notice or undo.
//
// A job's own v2 cgroup has one. Any other job is moved, when it is first paused, to a group that is made for the
// purpose, so that the many jobs that are never paused pay nothing.
class Freezer {
 public:
  explicit Freezer(const Launch& launch) : launch_(launch) {}

  // False if there is no freezer that we may use.
  bool Freeze();
  // Takes in a process after Freeze, and returns false if the kernel refuses.
  bool Admit(pid_t process) const;
  void Thaw();
  // Call it once the job has gone.
  void Remove() const;

 private:
  bool FreezeGroup(const std::string& path);

  const Launch& launch_;
  std::string made_path_;
  std::string frozen_path_;
};

}  // namespace fairwarp
