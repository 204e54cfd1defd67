#pragma once

#include <string>

#include "common/fd.h"
#include "supervisor/job_cgroup.h"
#include "supervisor/launch.h"

// The records that a supervisor leaves in its run's folder. src/host/process/run-files.ts reads them.
namespace fairwarp {

struct Exit {
  int code = 0;
  int signal = 0;
  std::string failure;
  MemoryKill memory_kill = MemoryKill::kNone;
  int64_t ended_at_ms = 0;
  int64_t cpu_microseconds = 0;
  int64_t peak_memory_bytes = 0;
};

// One line of JSON.
std::string ExitRecord(const Exit& exit);

// Records that the run begins, in the calling process, by renaming a draft that the daemon made. It fails if a later
// daemon has given the run up by removing the draft, and that one atomic step is what keeps a job from running twice.
bool ClaimRun(const Launch& launch, pid_t leader, pid_t supervisor);
bool RunIsClaimed();

class ExitFile {
 public:
  // Takes its disk space before the job starts, so that a job which fills the disk keeps its exit status.
  bool Reserve();
  bool Write(const std::string& record);

 private:
  Fd draft_;
};

}  // namespace fairwarp
