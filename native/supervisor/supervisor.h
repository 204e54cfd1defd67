#pragma once

#include <optional>
#include <string>

#include "channel/progress_pipe.h"
#include "supervisor/daemon_link.h"
#include "supervisor/job_cgroup.h"
#include "supervisor/job_io.h"
#include "supervisor/job_tree.h"
#include "supervisor/launch.h"
#include "supervisor/memory_watch.h"
#include "supervisor/notes.h"
#include "supervisor/run_files.h"

namespace fairwarp {

// One run of one job, from its start to the record of its exit. It sleeps unless something happens.
class Supervisor {
 public:
  explicit Supervisor(const Launch& launch);
  void Run();

 private:
  bool Start();
  bool Adopt(Fd hold_requests);
  void HandleNextEvents();
  void ReadStartReport();
  void ReadDaemon();
  void Obey(const std::string& line);
  void CheckMemory(double now);
  void FailOpen();
  void CompleteExit();
  void DeliverExit();

  const Launch& launch_;
  JobCgroup cgroup_;
  JobIo io_;
  Notes notes_;
  DaemonLink daemon_;
  MemoryWatch memory_;
  ProgressPipe progress_;
  ExitFile exit_file_;
  Exit exit_;
  std::optional<Adopted> adopted_;
  std::optional<JobTree> tree_;
  Fd child_signals_;
  Fd start_report_;
  bool daemon_throttles_ = false;
};

}  // namespace fairwarp
