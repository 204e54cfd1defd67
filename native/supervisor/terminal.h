#pragma once

#include <sys/types.h>

#include <optional>

#include "common/fd.h"
#include "supervisor/launch.h"

namespace fairwarp {

// The pseudo-terminal of a job that has one.
class Terminal {
 public:
  // Returns false, with errno set, if the system has none to give.
  bool Open(WindowSize size, const std::optional<Owner>& owner);
  // Further descriptors for the supervisor's side, which never blocks, and for the job's.
  Fd OwnEnd() const;
  Fd JobEnd() const;

  void Resize(WindowSize size) const;
  // Types the end-of-file key, unless the job has yet to read what came before.
  void TypeEndOfFile() const;

 private:
  Fd master_;
  // Held open, so that the terminal keeps its settings and reports no hang-up while the job has it closed.
  Fd slave_;
};

// Whether this is an interactive shell with no command left to wait for.
bool IsIdleShell(pid_t pid);

}  // namespace fairwarp
