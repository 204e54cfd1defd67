#pragma once

#include <string>

#include "common/fd.h"
#include "supervisor/job_cgroup.h"
#include "supervisor/job_io.h"
#include "supervisor/launch.h"
#include "supervisor/notes.h"

namespace fairwarp {

constexpr int kCannotStartStatus = 126;
constexpr int kNotFoundStatus = 127;

struct Child {
  // Negative, with errno set, if there is no child.
  pid_t pid = -1;
  // Ends with no bytes once the program has been executed, and otherwise carries the reason why it was not.
  Fd report;
};

// Starts the job's first process. It does not wait, because the owner's paths may block for ever (a FIFO, lost NFS).
Child StartChild(const Launch& launch, JobCgroup& cgroup, const Notes& notes, const StandardStreams& streams);

}  // namespace fairwarp
