// Turns weights and ceilings on one GPU into which jobs to hold back, as the kernel's scheduler does for a cgroup.
// It is pure: the caller brings the spans and the time.
#pragma once

#include <limits>
#include <map>
#include <vector>

#include "addon/channel_sweep.h"

namespace fairwarp {

struct GpuShare {
  double weight = 0;  // 0 leaves the job out of the division.
  double ceiling = std::numeric_limits<double>::infinity();
};

class Arbiter {
 public:
  // Reports of finished work, which the arbiter keeps until it has settled their time.
  void AddSpan(int job, int process, Span span);

  // The state of a process, to be given again before every Advance.
  void Observe(int job, int process, const ProcessGpu& state, int64_t updated_at_ns, int64_t now_ns);

  void SetShare(int job, GpuShare share) { accounts_[job].share = share; }

  // Charges the time since the last call and decides whom to hold.
  void Advance(int64_t now_ns);

  bool IsHeld(int job) const;
  // Whether the job should keep its queue short, so that holding it takes effect soon.
  bool IsContended(int job) const;
  bool HasContention() const { return recent_jobs_ > 1 || has_ceiling_; }

  // The last moments are an estimate, so a later figure may be a little smaller.
  GpuUsage UsageOf(int job) const;

  // Its spans stay until they are settled, since the others' charges depend on them.
  void Remove(int job) { accounts_.erase(job); }

 private:
  struct Account {
    GpuShare share;
    GpuUsage usage;
    GpuUsage step;  // The change in `usage` at the last Advance.
    int64_t active_at_ns = std::numeric_limits<int64_t>::min();
    double recent_used_ns = 0;
    double recent_idle_ns = 0;
    double rate = 0;  // GPU time earned in each unit of time.
    bool hungry = false;
    double balance_ns = 0;
    double ceiling_balance_ns = 0;
    bool held = false;
    bool queues_work = false;  // It launches kernels. A job that only presents frames does not.
    int queued_process = -1;   // The last of its processes to wait before a long kernel,
    int64_t spanned_ns = 0;    // and the length of the job's kernels since then.

    double Demand() const;
    double BalanceInWallNs() const { return balance_ns / rate; }
  };

  void NoteDoubt(Account& account, int process, const Span& span);
  void Charge(int64_t now_ns);
  void EstimateDemand(double elapsed_ns);
  void SetRates();
  void UpdateBalances(double elapsed_ns);
  void ChooseHeld();
  void HoldThoseOutOfTurn();
  bool IsActive(const Account& account) const;
  bool IsRecent(const Account& account) const;

  std::map<int, Account> accounts_;
  std::vector<JobSpan> spans_;
  std::vector<JobSpan> guesses_;  // For work that has not been reported yet.
  UsageByJob settled_;
  int64_t settled_until_ns_ = 0;
  int64_t oldest_pending_ns_ = std::numeric_limits<int64_t>::max();
  int64_t now_ns_ = 0;
  int64_t turns_until_ns_ = 0;
  int turn_holder_ = -1;
  int processes_ = 0;
  int observed_processes_ = 0;
  int recent_jobs_ = 0;
  bool has_ceiling_ = false;
};

}  // namespace fairwarp
