// Turns weights and ceilings on one GPU into which jobs to hold back, as the kernel's scheduler does for a cgroup.
// It is pure: the caller brings the spans and the time.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "addon/channel_sweep.h"

namespace fairwarp {

struct GpuShare {
  double weight = 0;  // 0 leaves the job out of the division.
  double ceiling = std::numeric_limits<double>::infinity();
};

// What one process says of its work on one GPU.
struct ProcessState {
  ProcessGpu gpu;
  int64_t updated_at_ns;
  bool finished;
  bool in_collective;
};

// A gang and its rivals have one turn each in this time. Changing over wastes some 20 ms, so it is as long as it can be
// while no hold, with the queued work that adds to it, reaches a second.
constexpr int64_t kGangCycleNs = 600 * kMillisecond;

// Where a gang stands on one of its GPUs.
struct Standing {
  bool wants_more = false;  // Than its share.
  bool over_ceiling = false;
  bool has_work = false;  // Other than spinning.
  bool is_spinning = false;
  bool in_collective = false;
  // How far it is behind the rival that is furthest behind, as the time in which that rival would earn the difference.
  double lag_ns = std::numeric_limits<double>::infinity();
  double plain_lag_ns = std::numeric_limits<double>::infinity();  // The same, leaving out other gangs.
  int64_t drains_at_ns = 0;
  int64_t rivals_drain_at_ns = 0;
};

// What a gang has decided for all its GPUs.
struct GangOrder {
  bool held = false;
  bool takes_turns = false;
  bool holds_rivals = false;
  bool exchanging = false;  // All its ranks are in a long collective, which is work and not spinning.
};

class Arbiter {
 public:
  // Reports of finished work, which the arbiter keeps until it has settled their time.
  void AddSpan(int job, int process, Span span);

  // These two are to be given again before every Charge. No time after the start of a guess is settled.
  void Observe(int job, int process, const ProcessState& state, int64_t now_ns);
  void AddGuess(int job, int process, const Span& span);

  // Time for which a process could not go on, although it had nothing queued that could run.
  void AddWait(int job, int process, int64_t from_ns, int64_t to_ns);

  void SetShare(int job, GpuShare share) { accounts_[job].share = share; }

  // A step is these in turn: charging the time since the last, hearing from each gang, and deciding whom to hold.
  void Charge(int64_t now_ns);
  Standing StandingOf(int job) const;
  void Obey(int job, GangOrder order);
  void ChooseHeld();

  bool IsHeld(int job) const;
  // Whether the job should keep its queue short, so that holding it takes effect soon.
  bool IsContended(int job) const;
  // Whether estimates of the job's use will not do, because it has company or a ceiling.
  bool NeedsTracing(int job) const;
  bool HasContention() const { return recent_jobs_ > 1 || has_ceiling_; }

  // The last moments are an estimate, so a later figure may be a little smaller.
  GpuUsage UsageOf(int job) const;

  // Its spans stay until they are settled, since the others' charges depend on them.
  void Remove(int job) { accounts_.erase(job); }

 private:
  // What the job's processes say at one step.
  struct Activity {
    bool spinning = false;
    bool in_collective = false;
    int64_t drains_at_ns = 0;
  };

  struct Account {
    GpuShare share;
    GpuUsage usage;
    GpuUsage step;  // The change in `usage` at the last Charge.
    Activity activity;
    std::optional<GangOrder> gang, next_order;
    int64_t active_at_ns = std::numeric_limits<int64_t>::min();
    double recent_used_ns = 0;
    double recent_idle_ns = 0;
    double rate = 0;      // GPU time earned in each unit of time.
    bool hungry = false;  // It wants more than it earns.
    double balance_ns = 0;
    double shortfall_ns = 0;  // Of a job that is not hungry, against what it wants.
    double ceiling_balance_ns = 0;
    bool held = false;
    bool queues_work = false;  // It launches kernels. A job that only presents frames does not.
    int64_t long_kernel_at_ns = 0;

    double Demand() const;
    double DueRate() const;
    double BalanceInWallNs() const { return balance_ns / rate; }
    bool IsOverCeiling() const { return ceiling_balance_ns < 0 || share.ceiling <= 0; }
    bool IsGangInTurns() const { return gang && gang->takes_turns; }
  };

  void SweepUpTo(int64_t now_ns);
  void EstimateDemand(double elapsed_ns);
  void SetRates();
  void UpdateBalances(double elapsed_ns);
  void ForgiveRivalsOfGangs();
  bool AreChargesInDoubt() const;
  void HoldThoseOutOfTurn();
  bool IsActive(const Account& account) const;
  bool IsRecent(const Account& account) const;

  std::map<int, Account> accounts_;
  std::vector<JobSpan> spans_;
  std::vector<JobSpan> guesses_;  // For work that has not been reported yet.
  Sweep settled_;
  int64_t oldest_pending_ns_ = std::numeric_limits<int64_t>::max();
  int64_t now_ns_ = 0;
  int turn_holder_ = -1;
  int recent_jobs_ = 0;
  bool has_ceiling_ = false;
  bool has_gang_in_turns_ = false;
};

}  // namespace fairwarp
