#pragma once

#include <string>

#include "common/fd.h"
#include "supervisor/launch.h"

// The records that a supervisor leaves in its run's folder. src/host/process/run-files.ts reads them.
namespace fairwarp {

struct Exit {
  int code = 0;
  int signal = 0;
  std::string failure;
  bool out_of_memory = false;
  int64_t ended_at_ms = 0;
  int64_t cpu_microseconds = 0;
  int64_t peak_memory_bytes = 0;
};

// One line of JSON.
std::string ExitRecord(const Exit& exit);

// Records that the run begins, in the calling process. It fails if a later daemon has given the run up, and that
// one atomic step is what keeps a job from running twice.
bool ClaimRun(const Launch& launch);
bool RunIsClaimed();

// Takes its disk space when it is made, so that a job which fills the disk keeps its exit status.
class ExitFile {
 public:
  ExitFile();
  bool Write(const std::string& record);

 private:
  Fd draft_;
};

}  // namespace fairwarp
