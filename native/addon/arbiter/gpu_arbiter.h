// The scheduler for one GPU. From weights and ceilings it decides which jobs to hold back, as the kernel's scheduler
// does for cgroups. It has no clock and does no I/O: the caller brings the spans and the time.
//
// Time is "settled" once every process has reported on it, and its charges are then final. A "gang" is a job whose
// ranks wait for each other (gang.h), and its "rivals" are the other jobs on its GPUs.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "addon/arbiter/sweep.h"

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

// A gang and its rivals have one turn each in this time. Each handover wastes some 20 ms, so longer is better, but no
// job should wait a whole second, and queued work adds to every wait.
constexpr int64_t kGangCycleNs = 600 * kMillisecond;

// A gang's position on one of its GPUs.
struct RankStatus {
  bool wants_more = false;  // It would use more than its share.
  bool over_ceiling = false;
  bool has_work = false;  // Spinning does not count as work.
  bool is_spinning = false;
  bool in_collective = false;
  // The gang's balance less the highest of its rivals', each in wall time. It is positive when the gang is owed more.
  double lag_ns = std::numeric_limits<double>::infinity();
  double non_gang_lag_ns = std::numeric_limits<double>::infinity();  // The same, leaving out other gangs.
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

class GpuArbiter {
 public:
  // Reports of finished work, which the arbiter keeps until it has settled their time.
  void AddSpan(int job, int process, Span span);

  // These two describe work that has no record yet, and must be repeated before every Charge. A guess is a predicted
  // span, and time is not settled past its start.
  void Observe(int job, int process, const ProcessState& state, int64_t now_ns);
  void AddGuess(int job, int process, const Span& span);

  // Time for which a process could not go on, although it had nothing queued that could run.
  void AddWait(int job, int process, int64_t from_ns, int64_t to_ns);

  void SetShare(int job, GpuShare share) { accounts_[job].share = share; }

  // Each step calls these in order. It charges the time since the last step, lets each gang read its status and give
  // its order, and then chooses whom to hold.
  void Charge(int64_t now_ns);
  RankStatus RankStatusOf(int job) const;
  void SetGangOrder(int job, GangOrder order);
  void ChooseHeld();

  bool IsHeld(int job) const;
  // Whether the job should keep its queue short, so that holding it takes effect soon.
  bool IsContended(int job) const;
  // Whether every kernel of the job must be timed, because it shares the GPU or has a ceiling.
  bool NeedsTracing(int job) const;
  bool HasContention() const { return recent_jobs_ > 1 || has_ceiling_; }

  // The last moments are an estimate, so a later figure may be a little smaller.
  GpuUsage UsageOf(int job) const;

  // The job's spans are kept until they are settled, since other jobs' charges depend on them.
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
    double rate = 0;                // The GPU time that it earns in each unit of wall time.
    bool unsatisfied = false;       // It wants more than it earns.
    double balance_ns = 0;          // What it has earned less what it has used. A negative balance is a debt.
    double shortfall_ns = 0;        // For a job that wants less than its share: how much of that it has not had.
    double ceiling_balance_ns = 0;  // What its ceiling still allows.
    bool held = false;
    bool queues_work = false;  // It launches kernels. A job that only presents frames does not.
    int64_t long_kernel_at_ns = 0;

    double Demand() const;
    double DueRate() const;
    // The time that it takes to earn its balance, by which jobs of different rates can be compared.
    double BalanceInWallNs() const { return balance_ns / rate; }
    bool IsOverCeiling() const { return ceiling_balance_ns < 0 || share.ceiling <= 0; }
    bool IsGangInTurns() const { return gang && gang->takes_turns; }
  };

  void SweepUpTo(int64_t now_ns);
  void EstimateDemand(double elapsed_ns);
  void SetRates();
  void UpdateBalances(double elapsed_ns);
  void CancelDebtsToWaitingGangs();
  bool AreChargesAmbiguous() const;
  void RunOneAtATime();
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
