#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "supervisor/adopted.h"
#include "supervisor/brake.h"
#include "supervisor/notes.h"

namespace fairwarp {

// Every process beneath the supervisor, or adopted by it: signalling, pausing, reaping and ending them.
class JobTree {
 public:
  JobTree(pid_t leader, const Launch& launch, Fd hold_requests, const Notes& notes, Adopted* adopted = nullptr);

  // Parents come before their children.
  std::vector<pid_t> Processes() const;
  void SignalLeader(int signal) const;
  void SignalGroup(int signal) const;
  void SignalAll(int signal) const;
  void SignalAllButLeader(int signal) const;
  // Does nothing to a job that is being ended.
  void Pause();
  Brake& brake() { return brake_; }
  // Gives back the cores that the daemon took from the job.
  void Widen() const;
  void Terminate(int signal, double kill_at);

  // Collects what has exited. Once the first process has, the rest are ended.
  void Reap(double now);
  double DueAt() const { return std::min({brake_.DueAt(), term_at_, kill_at_, look_at_}); }
  void OnDue(double now);

  pid_t leader() const { return leader_; }
  bool gone() const { return gone_; }
  // As from wait(). Known once the tree has gone, and 0 for an adopted one.
  int leader_status() const { return leader_status_.value_or(0); }

 private:
  template <typename Action>
  void ForEachProcess(Action action) const;
  bool ending() const { return std::isfinite(term_at_) || std::isfinite(kill_at_); }
  void EndStragglers(double now);

  const pid_t leader_;
  const Notes& notes_;
  Adopted* const adopted_;
  // When to look again whether adopted processes have forked or ended.
  double look_at_ = adopted_ ? 0 : INFINITY;
  Brake brake_;
  std::optional<int> leader_status_;
  double leader_exited_at_ = INFINITY;
  bool gone_ = false;
  double term_at_ = INFINITY;
  double kill_at_ = INFINITY;
};

}  // namespace fairwarp
