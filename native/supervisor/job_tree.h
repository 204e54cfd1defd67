#pragma once

#include <sys/types.h>

#include <cmath>
#include <optional>

namespace fairwarp {

// Every process beneath the supervisor: signalling, pausing, reaping and ending them.
class JobTree {
 public:
  explicit JobTree(pid_t leader) : leader_(leader) {}

  void SignalLeader(int signal) const;
  void SignalGroup(int signal) const;
  void SignalAll(int signal) const;
  void SignalAllButLeader(int signal) const;
  void Pause();
  // Also continues a tree that the daemon stopped.
  void Continue();
  // Gives back the cores that the daemon took from the job.
  void Widen() const;
  void Terminate(int signal, double kill_at);

  // Collects what has exited. Once the first process has, the rest are ended.
  void Reap(double now);
  double DueAt() const { return std::fmin(term_at_, kill_at_); }
  void OnDue(double now);

  pid_t leader() const { return leader_; }
  bool paused() const { return paused_; }
  bool gone() const { return gone_; }
  // As from wait(). Known once the tree has gone.
  int leader_status() const { return *leader_status_; }

 private:
  const pid_t leader_;
  std::optional<int> leader_status_;
  bool paused_ = false;
  bool gone_ = false;
  double term_at_ = INFINITY;
  double kill_at_ = INFINITY;
};

}  // namespace fairwarp
