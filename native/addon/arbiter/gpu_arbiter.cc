// Every job earns GPU time at the rate that weighted max-min fairness gives it, and pays for what it uses. A job in
// debt is held, but only while a job that is owed more has work. Debts are repaid in full, so there is no feedback
// gain to tune.
#include "addon/arbiter/gpu_arbiter.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fairwarp {
namespace {

// Time is settled after this long even if a process has not reported on it, which bounds the spans that are kept.
constexpr int64_t kLongestSettleDelayNs = kSecond;
// Work that is this far past its predicted end is charged as still running. Records take less time than this to come.
constexpr int64_t kOverdueNs = 500 * kMillisecond;
// A collective that is this far past its predicted end is taken to be spinning. Had it ended, its record would have
// come within two flushes.
constexpr int64_t kCollectiveOverdueNs = 40 * kMillisecond;
// A hook reports at least every 50 ms. After three times that, its process is stopped or dead.
constexpr int64_t kStaleNs = 150 * kMillisecond;
// A job that has had no work for this long stops holding others back. It is just over two steps, so that the gap
// between one batch and the next does not let in a rival's whole queue.
constexpr int64_t kActiveNs = 12 * kMillisecond;
// A job that has used the GPU within this time is expected back, so the others stay ready for it.
constexpr int64_t kRecentNs = kSecond;
// Demand is averaged over several of a program's steps, and still follows a change within one period of the daemon.
constexpr double kDemandMemoryNs = 200 * kMillisecond;
// A job may save up what it earns in this time: enough for a burst after a pause, and too little to starve the others.
constexpr double kCreditNs = 100 * kMillisecond;
// Beside a gang, a job must be able to keep all that it earns while it waits for its turn.
constexpr double kCreditBesideGangNs = kCreditNs + kGangCycleNs;
// The rates add up to a little more than the whole GPU. Otherwise a small error in the charges could keep it idle for
// the sake of a job that wants very little.
constexpr double kCapacity = 1.03;
// For the same reason, a light job may get this much less than it wants before the others are held back for it.
constexpr double kToleratedShortfall = 0.01;
// What a job earns while there is enough for all. Anything above 1 lets it work off an old debt as it runs.
constexpr double kUnlimitedRate = 2;
// Only jobs that would keep the GPU this busy are run one at a time, since the GPU idles in a lone job's pauses.
constexpr double kFillingDemand = 0.95;
// While jobs run one at a time, one may get this far ahead before its turn ends. That is several times the work that
// it may queue, which overlaps the next turn, and less than the others can save up.
constexpr double kSoloTurnNs = 80 * kMillisecond;
// These bound the daemon's memory, time and arithmetic, whatever a job writes to its channel.
constexpr size_t kMostSpans = 32768;
constexpr int64_t kMostPendingNs = 60 * kSecond;

}  // namespace

void GpuArbiter::AddSpan(int job, int process, Span span) {
  if (span.kind == SpanKind::kQueued) span.kind = SpanKind::kWaiting;
  if (span.kind == SpanKind::kLeftover) span = {span.start_ns, span.end_ns, 0, SpanKind::kLongKernel, span.gpu};
  Account& account = accounts_[job];
  const auto source = account.queues_work ? JobSpan::kKernels : JobSpan::kFrames;
  if (spans_.size() < kMostSpans) spans_.push_back({span, job, process, source});
  if (span.kind != SpanKind::kSpinning) account.active_at_ns = std::max(account.active_at_ns, span.end_ns);
  if (span.kind == SpanKind::kLongKernel && account.queues_work) account.long_kernel_at_ns = span.end_ns;
}

void GpuArbiter::Observe(int job, int process, const ProcessState& state, int64_t now_ns) {
  const bool responsive = state.updated_at_ns > now_ns - kStaleNs;
  const bool waiting = responsive && state.gpu.held_threads > 0;
  if (!waiting && state.gpu.pending_since_ns <= 0) return;
  Account& account = accounts_[job];
  if (waiting) account.active_at_ns = std::max(account.active_at_ns, now_ns);
  if (waiting && account.held)
    spans_.push_back({{now_ns_, now_ns, 0, SpanKind::kWaiting, 0}, job, process, JobSpan::kHold});
  if (state.gpu.pending_since_ns <= 0) return;

  account.queues_work = true;
  const int64_t since_ns = std::min(state.gpu.pending_since_ns, now_ns);
  const int64_t expected_end_ns = since_ns + std::clamp<int64_t>(state.gpu.pending_ns, 0, kMostPendingNs);
  const auto guess = [&](int64_t from_ns, int64_t to_ns, SpanKind kind) {
    guesses_.push_back({{from_ns, to_ns, 0, kind, 0}, job, process});
  };
  guess(since_ns, expected_end_ns, SpanKind::kLongKernel);
  if (!responsive) return;
  oldest_pending_ns_ = std::min(oldest_pending_ns_, since_ns);
  const bool spins = state.in_collective && now_ns > expected_end_ns + kCollectiveOverdueNs;
  if (spins) guess(expected_end_ns, now_ns, SpanKind::kSpinning);
  if (state.finished) return;

  Activity& activity = account.activity;
  activity.in_collective |= state.in_collective;
  activity.spinning |= spins;
  if (spins) return;
  if (now_ns > expected_end_ns + kOverdueNs) guess(expected_end_ns, now_ns, SpanKind::kLongKernel);
  guess(since_ns, now_ns, SpanKind::kWaiting);
  account.active_at_ns = std::max(account.active_at_ns, now_ns);
  activity.drains_at_ns = std::max(activity.drains_at_ns, expected_end_ns);
}

void GpuArbiter::AddWait(int job, int process, int64_t from_ns, int64_t to_ns) {
  spans_.push_back({{from_ns, to_ns, 0, SpanKind::kWaiting, 0}, job, process});
}

void GpuArbiter::AddGuess(int job, int process, const Span& span) {
  guesses_.push_back({span, job, process});
  oldest_pending_ns_ = std::min(oldest_pending_ns_, span.start_ns);
}

void GpuArbiter::Charge(int64_t now_ns) {
  const double elapsed_ns = std::min(now_ns - now_ns_, kSecond);
  if (std::exchange(now_ns_, now_ns) == 0) settled_.SkipTo(now_ns - kLongestSettleDelayNs);
  SweepUpTo(now_ns);
  EstimateDemand(elapsed_ns);
  SetRates();
  UpdateBalances(elapsed_ns);
  CancelDebtsToWaitingGangs();
}

// Time is settled once every process has reported on it. What follows is swept again at each step, with guesses for
// the work in flight, so that a job is held when it passes its share and not a kernel or two later.
void GpuArbiter::SweepUpTo(int64_t now_ns) {
  const size_t reported = spans_.size();
  spans_.insert(spans_.end(), guesses_.begin(), guesses_.end());
  settled_.Advance(spans_, std::clamp(oldest_pending_ns_, now_ns - kLongestSettleDelayNs, now_ns - kSettleDelayNs));
  Sweep recent = settled_;
  recent.Advance(spans_, now_ns);

  spans_.resize(reported);
  const auto is_settled = [&](const JobSpan& each) { return each.span.end_ns <= settled_.position_ns(); };
  spans_.erase(std::remove_if(spans_.begin(), spans_.end(), is_settled), spans_.end());
  guesses_.clear();
  oldest_pending_ns_ = std::numeric_limits<int64_t>::max();

  for (auto& [job, account] : accounts_) {
    const auto found = recent.usage().find(job);
    const GpuUsage usage = found == recent.usage().end() ? GpuUsage{} : found->second;
    account.step = {usage.used_ns - account.usage.used_ns, usage.waited_ns - account.usage.waited_ns};
    account.usage = usage;
  }
  for (const auto& [job, usage] : recent.usage()) {
    if (accounts_.count(job) == 0) settled_.Forget(job);
  }
}

void GpuArbiter::EstimateDemand(double elapsed_ns) {
  const double kept = std::exp(-elapsed_ns / kDemandMemoryNs);
  for (auto& [job, account] : accounts_) {
    account.recent_used_ns = account.recent_used_ns * kept + account.step.used_ns;
    account.recent_idle_ns = account.recent_idle_ns * kept + elapsed_ns - account.step.used_ns - account.step.waited_ns;
  }
}

// The fraction of the GPU that the job would use if it never had to wait.
double GpuArbiter::Account::Demand() const {
  // A job that has been held for long has no recent use and no idle time, but it still wants the GPU.
  const double used_ns = std::max(recent_used_ns, 0.0) + (held ? kMillisecond : 0);
  return used_ns > 0 ? used_ns / (used_ns + std::max(recent_idle_ns, 0.0)) : 0;
}

// The fraction of the GPU that the job should be getting.
double GpuArbiter::Account::DueRate() const {
  return unsatisfied ? rate : std::max(0.0, std::min(Demand(), share.ceiling) - kToleratedShortfall);
}

// Water filling: jobs that want less than their weight's part get what they want, and the rest divide what is left.
void GpuArbiter::SetRates() {
  std::vector<Account*> sharers;
  double weights = 0;
  for (auto& [job, account] : accounts_) {
    account.unsatisfied = false;
    if (account.share.weight <= 0) continue;
    sharers.push_back(&account);
    weights += account.share.weight;
  }
  // During a gang's turn, nobody else can use what it leaves.
  const auto want = [](const Account* account) {
    return std::min(account->IsGangInTurns() ? 1 : account->Demand(), account->share.ceiling);
  };
  std::sort(sharers.begin(), sharers.end(),
            [&](const Account* a, const Account* b) { return want(a) / a->share.weight < want(b) / b->share.weight; });

  double left = kCapacity;
  auto first_unsatisfied = sharers.begin();
  for (; first_unsatisfied != sharers.end(); ++first_unsatisfied) {
    const Account* account = *first_unsatisfied;
    weights = std::max(weights, account->share.weight);
    if (want(account) > left * account->share.weight / weights) break;
    left -= want(account);
    weights -= account->share.weight;
  }
  const bool scarce = first_unsatisfied != sharers.end();
  for (auto account = sharers.begin(); account != sharers.end(); ++account) {
    (*account)->unsatisfied = account >= first_unsatisfied;
    (*account)->rate =
        scarce ? std::clamp(left * (*account)->share.weight / weights, 1e-9, kUnlimitedRate) : kUnlimitedRate;
  }
}

// A job that pauses between kernels cannot use all that it earns: each time that it comes back, it waits behind queued
// work that cannot be recalled. Its savings are capped, so it would lose the excess while the others kept theirs.
// Instead, every unsatisfied job loses its earnings for the same length of time, which keeps their shares in
// proportion.
void GpuArbiter::UpdateBalances(double elapsed_ns) {
  const double credit_ns = has_gang_in_turns_ ? kCreditBesideGangNs : kCreditNs;
  double lost_ns = 0, deepest_debt_ns = 0;
  for (auto& [job, account] : accounts_) {
    if (account.share.weight <= 0) continue;
    account.balance_ns += account.rate * elapsed_ns - account.step.used_ns;
    account.shortfall_ns += account.DueRate() * elapsed_ns - account.step.used_ns;
    if (account.unsatisfied) deepest_debt_ns = std::max(deepest_debt_ns, -account.BalanceInWallNs());
  }
  for (const auto& [job, account] : accounts_) {
    // The others run during a long pause whatever they owe, so adding to their debt would achieve nothing.
    if (account.share.weight <= 0 || account.DueRate() <= 0 || (!account.unsatisfied && deepest_debt_ns > credit_ns))
      continue;
    const double saved_ns = account.unsatisfied ? account.balance_ns : account.shortfall_ns;
    const double unspent_ns = std::min(saved_ns - account.DueRate() * credit_ns, account.step.waited_ns);
    lost_ns = std::max(lost_ns, std::min(unspent_ns / account.DueRate(), elapsed_ns));
  }
  for (auto& [job, account] : accounts_) {
    if (account.unsatisfied) account.balance_ns -= account.rate * lost_ns;
    account.balance_ns = account.share.weight > 0 ? std::min(account.balance_ns, account.rate * credit_ns) : 0;
    account.shortfall_ns =
        std::clamp(account.shortfall_ns - account.DueRate() * lost_ns, 0.0, 2 * account.DueRate() * credit_ns);
    const double ceiling = account.share.ceiling;
    const double allowed_ns = account.ceiling_balance_ns + ceiling * elapsed_ns - account.step.used_ns;
    account.ceiling_balance_ns = ceiling < 1 ? std::min(allowed_ns, ceiling * kCreditNs) : 0;
  }
}

// A gang runs only as much as its smallest share allows. On its other GPUs, rivals use the time that it leaves, and
// they should not run up a debt for that.
void GpuArbiter::CancelDebtsToWaitingGangs() {
  bool gang_waits = false;
  double least_debt_ns = std::numeric_limits<double>::infinity();
  for (const auto& [job, account] : accounts_) {
    if (account.IsGangInTurns() && account.held && account.BalanceInWallNs() >= kGangCycleNs) {
      gang_waits = true;
    } else if (account.unsatisfied) {
      least_debt_ns = std::min(least_debt_ns, -account.BalanceInWallNs());
    }
  }
  if (!gang_waits || least_debt_ns <= 0) return;
  for (auto& [job, account] : accounts_) {
    if (account.unsatisfied && account.balance_ns < 0) account.balance_ns += account.rate * least_debt_ns;
  }
}

RankStatus GpuArbiter::RankStatusOf(int job) const {
  const auto found = accounts_.find(job);
  if (found == accounts_.end()) return {};
  const Account& gang = found->second;
  RankStatus status;
  status.over_ceiling = gang.IsOverCeiling();
  status.has_work = IsActive(gang);
  status.is_spinning = gang.activity.spinning;
  status.in_collective = gang.activity.in_collective;
  status.drains_at_ns = gang.activity.drains_at_ns;
  if (gang.share.weight <= 0) return status;

  status.wants_more = gang.Demand() > gang.rate;
  // Work that is queued is as good as used.
  const double certain_ns = (gang.balance_ns - std::max<int64_t>(0, status.drains_at_ns - now_ns_)) / gang.rate;
  for (const auto& [other, rival] : accounts_) {
    if (other == job || rival.share.weight <= 0 || !IsActive(rival) || rival.IsOverCeiling()) continue;
    // A rival that has all it wants is never behind, so the gang's own balance decides.
    const double lag_ns = certain_ns - (rival.unsatisfied ? rival.BalanceInWallNs() : kGangCycleNs / 2);
    status.lag_ns = std::min(status.lag_ns, lag_ns);
    if (!rival.IsGangInTurns()) status.non_gang_lag_ns = std::min(status.non_gang_lag_ns, lag_ns);
    if (rival.unsatisfied) status.rivals_drain_at_ns = std::max(status.rivals_drain_at_ns, rival.activity.drains_at_ns);
  }
  return status;
}

void GpuArbiter::SetGangOrder(int job, GangOrder order) {
  Account& account = accounts_[job];
  account.next_order = order;
  if (order.exchanging) account.active_at_ns = now_ns_;
}

void GpuArbiter::ChooseHeld() {
  bool gang_has_gpu = false;
  recent_jobs_ = 0;
  has_ceiling_ = has_gang_in_turns_ = false;
  for (auto& [job, account] : accounts_) {
    account.activity = {};
    account.gang = std::exchange(account.next_order, std::nullopt);
    recent_jobs_ += IsRecent(account);
    has_ceiling_ |= IsRecent(account) && account.share.ceiling < 1;
    has_gang_in_turns_ |= account.IsGangInTurns();
    gang_has_gpu |= account.gang && account.gang->holds_rivals && IsActive(account);
  }
  for (auto& [job, account] : accounts_) {
    const bool makes_way = gang_has_gpu && account.unsatisfied && account.queues_work;
    account.held = account.gang ? account.gang->held : account.IsOverCeiling() || makes_way;
  }
  if (AreChargesAmbiguous()) RunOneAtATime();
  double furthest_behind_ns = -std::numeric_limits<double>::infinity();
  for (const auto& [job, account] : accounts_) {
    if (!account.held && account.share.weight > 0 && IsActive(account)) {
      furthest_behind_ns = std::max(furthest_behind_ns, account.BalanceInWallNs());
    }
  }
  for (auto& [job, account] : accounts_) {
    account.held |= !account.gang && account.balance_ns < 0 && account.BalanceInWallNs() < furthest_behind_ns;
  }
}

// Short kernels show exactly when they ran, and one job's long kernels had the rest. Between two jobs' long kernels,
// the split rests on a guess at how the driver takes turns.
bool GpuArbiter::AreChargesAmbiguous() const {
  const auto has_long_kernels = [&](const auto& entry) { return entry.second.long_kernel_at_ns > now_ns_ - kRecentNs; };
  return std::count_if(accounts_.begin(), accounts_.end(), has_long_kernels) > 1;
}

// While charges are ambiguous, the jobs that could each fill the GPU have it one at a time. They lose nothing by that,
// and their spans no longer overlap. Jobs that draw frames are left out, since they would stutter.
void GpuArbiter::RunOneAtATime() {
  const auto takes_turns = [&](const Account& account) {
    return !account.held && !account.gang && account.unsatisfied && account.queues_work && IsActive(account) &&
           account.Demand() > kFillingDemand;
  };
  const int last_holder = turn_holder_;
  double best_balance_ns = -std::numeric_limits<double>::infinity();
  for (const auto& [job, account] : accounts_) {
    if (!takes_turns(account)) continue;
    const double balance_ns = account.BalanceInWallNs() + (job == last_holder ? kSoloTurnNs : 0);
    if (balance_ns > best_balance_ns) turn_holder_ = job, best_balance_ns = balance_ns;
  }
  for (auto& [job, account] : accounts_) account.held |= takes_turns(account) && job != turn_holder_;
}

bool GpuArbiter::IsActive(const Account& account) const { return account.active_at_ns > now_ns_ - kActiveNs; }

bool GpuArbiter::IsRecent(const Account& account) const { return account.active_at_ns > now_ns_ - kRecentNs; }

bool GpuArbiter::IsHeld(int job) const {
  const auto found = accounts_.find(job);
  return found != accounts_.end() && found->second.held;
}

bool GpuArbiter::IsContended(int job) const {
  const auto found = accounts_.find(job);
  if (found == accounts_.end()) return false;
  const Account& account = found->second;
  return account.share.ceiling < 1 || (account.share.weight > 0 && recent_jobs_ > IsRecent(account));
}

bool GpuArbiter::NeedsTracing(int job) const {
  const auto found = accounts_.find(job);
  return found != accounts_.end() && IsRecent(found->second) && (found->second.share.ceiling < 1 || recent_jobs_ > 1);
}

GpuUsage GpuArbiter::UsageOf(int job) const {
  const auto found = accounts_.find(job);
  return found == accounts_.end() ? GpuUsage{} : found->second.usage;
}

}  // namespace fairwarp
