#pragma once

#include <map>
#include <vector>

#include "addon/proc_file.h"
#include "common/process_tree.h"

namespace fairwarp {

// Totals for everything beneath one supervisor or adopted by it, exited processes included.
//
// A process whose CPU clock stands still cannot have forked, reaped, grown or waited, so an idle one costs a single
// system call. One that only computes is inspected less and less often, down to once a second.
class TreeMeter {
 public:
  TreeMeter(pid_t supervisor, const std::string& run_directory);

  // `thorough` inspects every process that has run, so that none is missing from the lists below.
  void Sample(double now, bool thorough = false);

  double used_seconds() const { return used_seconds_; }
  // Time in a run queue, summed over threads.
  double queued_seconds() const { return queued_seconds_; }
  int64_t resident_bytes() const;
  std::vector<pid_t> Pids() const;
  std::vector<pid_t> Threads() const;
  // Reaches the job's own process group in one step, and any other process singly.
  void Signal(int signal, pid_t group) const;

 private:
  struct Thread {
    ProcFile schedstat;
    ProcFile children;
    int64_t ran_ns = 0;
    int64_t queued_ns = 0;
  };

  struct Process {
    explicit Process(pid_t pid) : pid(pid), stat_file(ProcPath(pid, "stat")) {}

    pid_t pid;
    ProcFile stat_file;
    ProcessStat stat;
    std::map<pid_t, Thread> threads;
    double cpu_seconds = -1;
    bool ran_since_sample = false;
    bool ran_since_inspection = true;
    bool is_parent = false;
    // For one that the supervisor has listed as adopted, or else -1.
    int64_t listed_start_ticks = -1;
    double changed_at = 0;
    double inspect_at = 0;
  };

  bool ReadClocks();
  bool InspectTree(double now, bool thorough, bool some_exited);
  bool Inspect(Process& process, double now, std::vector<pid_t>& to_inspect);
  bool ListThreads(Process& process);
  bool FindChildren(Process& process, std::vector<pid_t>& to_inspect);
  void FindAdopted(std::vector<pid_t>& to_inspect);
  double UpdateUsed(double elapsed_seconds);
  void UpdateQueued(double used_delta, double elapsed_seconds);

  Process supervisor_;
  // Empty unless the run was adopted.
  std::string adopted_directory_;
  std::map<pid_t, Process> processes_;
  double sampled_at_ = 0;
  double used_seconds_ = 0;
  double queued_seconds_ = 0;
  // CPU time of children that nobody waited for, which the kernel adds to no parent.
  double unreaped_seconds_ = 0;
  bool doubted_last_sample_ = false;
  double recent_ran_seconds_ = 0;
  double recent_queued_seconds_ = 0;
  double unobserved_seconds_ = 0;
};

}  // namespace fairwarp
