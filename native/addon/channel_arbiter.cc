// Every job earns GPU time at the rate that weighted max-min fairness gives it, and pays for what it uses. A job in
// debt is held, but only while a job that is further behind has work. Nothing here is a tuned gain: charges are
// nanoseconds, and debts are repaid in full.
#include "addon/channel_arbiter.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fairwarp {
namespace {

// Time is settled after this long even if a process has not reported on it, which bounds the spans that are kept.
constexpr int64_t kLongestSettleDelayNs = kSecond;
// Work that is this late is taken to be a long kernel, and not a short one whose record is slow.
constexpr int64_t kOverdueNs = 500 * kMillisecond;
// A collective that is this late is taken to be spinning. Its record would have come within two flushes.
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
// Beside a gang, everyone must be able to save up through its turn.
constexpr double kCreditBesideGangNs = kCreditNs + kGangCycleNs;
// A little more than there is, so that errors in charges do not idle the GPU for the sake of a very light job.
constexpr double kCapacity = 1.03;
// The same reasoning: a job may get this much less of the GPU than it wants before the others share its loss.
constexpr double kToleratedShortfall = 0.01;
// What a job earns while there is enough for all. Anything above 1 lets it work off an old debt as it runs.
constexpr double kUnlimitedRate = 2;
// A job that would keep the GPU this busy wastes little when it has the GPU to itself.
constexpr double kFillingDemand = 0.95;
// How far ahead a job may get before its turn ends: several times the run-ahead, and less than the others can save up.
constexpr double kHolderLeadNs = 80 * kMillisecond;
// These bound the daemon's memory, time and arithmetic, whatever a job writes to its channel.
constexpr size_t kMostSpans = 32768;
constexpr int64_t kMostPendingNs = 60 * kSecond;

}  // namespace

void Arbiter::AddSpan(int job, int process, Span span) {
  if (span.claim == Claim::kQueued) span.claim = Claim::kWaiting;
  if (span.claim == Claim::kLeftover) span = {span.start_ns, span.end_ns, 0, Claim::kShared, span.gpu};
  Account& account = accounts_[job];
  const auto source = account.queues_work ? JobSpan::kKernels : JobSpan::kFrames;
  if (spans_.size() < kMostSpans) spans_.push_back({span, job, process, source});
  if (span.claim != Claim::kSpinning) account.active_at_ns = std::max(account.active_at_ns, span.end_ns);
  if (span.claim == Claim::kShared && account.queues_work) account.long_kernel_at_ns = span.end_ns;
}

void Arbiter::Observe(int job, int process, const ProcessState& state, int64_t now_ns) {
  const bool responsive = state.updated_at_ns > now_ns - kStaleNs;
  const bool waiting = responsive && state.gpu.held_threads > 0;
  if (!waiting && state.gpu.pending_since_ns <= 0) return;
  Account& account = accounts_[job];
  if (waiting) account.active_at_ns = std::max(account.active_at_ns, now_ns);
  if (waiting && account.held)
    spans_.push_back({{now_ns_, now_ns, 0, Claim::kWaiting, 0}, job, process, JobSpan::kHold});
  if (state.gpu.pending_since_ns <= 0) return;

  account.queues_work = true;
  const int64_t since_ns = std::min(state.gpu.pending_since_ns, now_ns);
  const int64_t expected_end_ns = since_ns + std::clamp<int64_t>(state.gpu.pending_ns, 0, kMostPendingNs);
  const auto guess = [&](int64_t from_ns, int64_t to_ns, Claim claim) {
    guesses_.push_back({{from_ns, to_ns, 0, claim, 0}, job, process});
  };
  guess(since_ns, expected_end_ns, Claim::kShared);
  if (!responsive) return;
  oldest_pending_ns_ = std::min(oldest_pending_ns_, since_ns);
  const bool spins = state.in_collective && now_ns > expected_end_ns + kCollectiveOverdueNs;
  if (spins) guess(expected_end_ns, now_ns, Claim::kSpinning);
  if (state.finished) return;

  Activity& activity = account.activity;
  activity.in_collective |= state.in_collective;
  activity.spinning |= spins;
  if (spins) return;
  if (now_ns > expected_end_ns + kOverdueNs) guess(expected_end_ns, now_ns, Claim::kShared);
  guess(since_ns, now_ns, Claim::kWaiting);
  account.active_at_ns = std::max(account.active_at_ns, now_ns);
  activity.drains_at_ns = std::max(activity.drains_at_ns, expected_end_ns);
}

void Arbiter::AddWait(int job, int process, int64_t from_ns, int64_t to_ns) {
  spans_.push_back({{from_ns, to_ns, 0, Claim::kWaiting, 0}, job, process});
}

void Arbiter::AddGuess(int job, int process, const Span& span) {
  guesses_.push_back({span, job, process});
  oldest_pending_ns_ = std::min(oldest_pending_ns_, span.start_ns);
}

void Arbiter::Charge(int64_t now_ns) {
  const double elapsed_ns = std::min(now_ns - now_ns_, kSecond);
  if (std::exchange(now_ns_, now_ns) == 0) settled_.SkipTo(now_ns - kLongestSettleDelayNs);
  SweepUpTo(now_ns);
  EstimateDemand(elapsed_ns);
  SetRates();
  UpdateBalances(elapsed_ns);
  ForgiveRivalsOfGangs();
}

// Time is settled once every process has reported on it. What follows is swept again at each step, with guesses for
// the work in flight, so that a job is held when it passes its share and not a kernel or two later.
void Arbiter::SweepUpTo(int64_t now_ns) {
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

void Arbiter::EstimateDemand(double elapsed_ns) {
  const double kept = std::exp(-elapsed_ns / kDemandMemoryNs);
  for (auto& [job, account] : accounts_) {
    account.recent_used_ns = account.recent_used_ns * kept + account.step.used_ns;
    account.recent_idle_ns = account.recent_idle_ns * kept + elapsed_ns - account.step.used_ns - account.step.waited_ns;
  }
}

// The fraction of the GPU that the job would use if it never had to wait.
double Arbiter::Account::Demand() const {
  // A job that is held for long has neither, and is still asking.
  const double used_ns = std::max(recent_used_ns, 0.0) + (held ? kMillisecond : 0);
  return used_ns > 0 ? used_ns / (used_ns + std::max(recent_idle_ns, 0.0)) : 0;
}

double Arbiter::Account::DueRate() const {
  return hungry ? rate : std::max(0.0, std::min(Demand(), share.ceiling) - kToleratedShortfall);
}

void Arbiter::SetRates() {
  std::vector<Account*> claimants;
  double weights = 0;
  for (auto& [job, account] : accounts_) {
    account.hungry = false;
    if (account.share.weight <= 0) continue;
    claimants.push_back(&account);
    weights += account.share.weight;
  }
  // During a gang's turn, nobody else can use what it leaves.
  const auto want = [](const Account* account) {
    return std::min(account->IsGangInTurns() ? 1 : account->Demand(), account->share.ceiling);
  };
  std::sort(claimants.begin(), claimants.end(),
            [&](const Account* a, const Account* b) { return want(a) / a->share.weight < want(b) / b->share.weight; });

  double left = kCapacity;
  auto first_hungry = claimants.begin();
  for (; first_hungry != claimants.end(); ++first_hungry) {
    const Account* account = *first_hungry;
    weights = std::max(weights, account->share.weight);
    if (want(account) > left * account->share.weight / weights) break;
    left -= want(account);
    weights -= account->share.weight;
  }
  const bool scarce = first_hungry != claimants.end();
  for (auto account = claimants.begin(); account != claimants.end(); ++account) {
    (*account)->hungry = account >= first_hungry;
    (*account)->rate =
        scarce ? std::clamp(left * (*account)->share.weight / weights, 1e-9, kUnlimitedRate) : kUnlimitedRate;
  }
}

// When a job cannot get its due because it waits behind others, there is less to go round than the rates assume. A job
// that pauses is the usual case: each time that it comes back, it waits for queued work that cannot be recalled. It and
// all hungry jobs then lose the same stretch of earnings, which keeps their charges in proportion.
void Arbiter::UpdateBalances(double elapsed_ns) {
  const double credit_ns = has_gang_in_turns_ ? kCreditBesideGangNs : kCreditNs;
  double lost_ns = 0, deepest_debt_ns = 0;
  for (auto& [job, account] : accounts_) {
    if (account.share.weight <= 0) continue;
    account.balance_ns += account.rate * elapsed_ns - account.step.used_ns;
    account.shortfall_ns += account.DueRate() * elapsed_ns - account.step.used_ns;
    if (account.hungry) deepest_debt_ns = std::max(deepest_debt_ns, -account.BalanceInWallNs());
  }
  for (const auto& [job, account] : accounts_) {
    // The others run during a long pause whatever they owe, so adding to their debt would achieve nothing.
    if (account.share.weight <= 0 || account.DueRate() <= 0 || (!account.hungry && deepest_debt_ns > credit_ns))
      continue;
    const double saved_ns = account.hungry ? account.balance_ns : account.shortfall_ns;
    const double unspent_ns = std::min(saved_ns - account.DueRate() * credit_ns, account.step.waited_ns);
    lost_ns = std::max(lost_ns, std::min(unspent_ns / account.DueRate(), elapsed_ns));
  }
  for (auto& [job, account] : accounts_) {
    if (account.hungry) account.balance_ns -= account.rate * lost_ns;
    account.balance_ns = account.share.weight > 0 ? std::min(account.balance_ns, account.rate * credit_ns) : 0;
    account.shortfall_ns =
        std::clamp(account.shortfall_ns - account.DueRate() * lost_ns, 0.0, 2 * account.DueRate() * credit_ns);
    const double ceiling = account.share.ceiling;
    const double allowed_ns = account.ceiling_balance_ns + ceiling * elapsed_ns - account.step.used_ns;
    account.ceiling_balance_ns = ceiling < 1 ? std::min(allowed_ns, ceiling * kCreditNs) : 0;
  }
}

// A gang goes at the pace of the GPU on which it has least. Its rivals elsewhere owe it nothing for what it leaves.
void Arbiter::ForgiveRivalsOfGangs() {
  bool gang_waits = false;
  double least_debt_ns = std::numeric_limits<double>::infinity();
  for (const auto& [job, account] : accounts_) {
    if (account.IsGangInTurns() && account.held && account.BalanceInWallNs() >= kGangCycleNs) {
      gang_waits = true;
    } else if (account.hungry) {
      least_debt_ns = std::min(least_debt_ns, -account.BalanceInWallNs());
    }
  }
  if (!gang_waits || least_debt_ns <= 0) return;
  for (auto& [job, account] : accounts_) {
    if (account.hungry && account.balance_ns < 0) account.balance_ns += account.rate * least_debt_ns;
  }
}

Standing Arbiter::StandingOf(int job) const {
  const auto found = accounts_.find(job);
  if (found == accounts_.end()) return {};
  const Account& gang = found->second;
  Standing standing;
  standing.over_ceiling = gang.IsOverCeiling();
  standing.has_work = IsActive(gang);
  standing.is_spinning = gang.activity.spinning;
  standing.in_collective = gang.activity.in_collective;
  standing.drains_at_ns = gang.activity.drains_at_ns;
  if (gang.share.weight <= 0) return standing;

  standing.wants_more = gang.Demand() > gang.rate;
  // Work that is queued is as good as used.
  const double own_ns = (gang.balance_ns - std::max<int64_t>(0, standing.drains_at_ns - now_ns_)) / gang.rate;
  for (const auto& [other, rival] : accounts_) {
    if (other == job || rival.share.weight <= 0 || !IsActive(rival) || rival.IsOverCeiling()) continue;
    // A rival that has all it wants is never behind, so the gang's own balance decides.
    const double lag_ns = own_ns - (rival.hungry ? rival.BalanceInWallNs() : kGangCycleNs / 2);
    standing.lag_ns = std::min(standing.lag_ns, lag_ns);
    if (!rival.IsGangInTurns()) standing.plain_lag_ns = std::min(standing.plain_lag_ns, lag_ns);
    if (rival.hungry) standing.rivals_drain_at_ns = std::max(standing.rivals_drain_at_ns, rival.activity.drains_at_ns);
  }
  return standing;
}

void Arbiter::Obey(int job, GangOrder order) {
  Account& account = accounts_[job];
  account.next_order = order;
  if (order.exchanging) account.active_at_ns = now_ns_;
}

void Arbiter::ChooseHeld() {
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
    const bool makes_way = gang_has_gpu && account.hungry && account.queues_work;
    account.held = account.gang ? account.gang->held : account.IsOverCeiling() || makes_way;
  }
  if (AreChargesInDoubt()) HoldThoseOutOfTurn();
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
bool Arbiter::AreChargesInDoubt() const {
  const auto has_long_kernels = [&](const auto& entry) { return entry.second.long_kernel_at_ns > now_ns_ - kRecentNs; };
  return std::count_if(accounts_.begin(), accounts_.end(), has_long_kernels) > 1;
}

// While charges are in doubt, the jobs that could each fill the GPU alone have it one at a time. They lose nothing by
// that, and their spans are then their own. Frames would stutter, so they are left out of this.
void Arbiter::HoldThoseOutOfTurn() {
  const auto takes_turns = [&](const Account& account) {
    return !account.held && !account.gang && account.hungry && account.queues_work && IsActive(account) &&
           account.Demand() > kFillingDemand;
  };
  const int last_holder = turn_holder_;
  double best_claim_ns = -std::numeric_limits<double>::infinity();
  for (const auto& [job, account] : accounts_) {
    if (!takes_turns(account)) continue;
    const double claim_ns = account.BalanceInWallNs() + (job == last_holder ? kHolderLeadNs : 0);
    if (claim_ns > best_claim_ns) turn_holder_ = job, best_claim_ns = claim_ns;
  }
  for (auto& [job, account] : accounts_) account.held |= takes_turns(account) && job != turn_holder_;
}

bool Arbiter::IsActive(const Account& account) const { return account.active_at_ns > now_ns_ - kActiveNs; }

bool Arbiter::IsRecent(const Account& account) const { return account.active_at_ns > now_ns_ - kRecentNs; }

bool Arbiter::IsHeld(int job) const {
  const auto found = accounts_.find(job);
  return found != accounts_.end() && found->second.held;
}

bool Arbiter::IsContended(int job) const {
  const auto found = accounts_.find(job);
  if (found == accounts_.end()) return false;
  const Account& account = found->second;
  return account.share.ceiling < 1 || (account.share.weight > 0 && recent_jobs_ > IsRecent(account));
}

bool Arbiter::NeedsTracing(int job) const {
  const auto found = accounts_.find(job);
  return found != accounts_.end() && IsRecent(found->second) && (found->second.share.ceiling < 1 || recent_jobs_ > 1);
}

GpuUsage Arbiter::UsageOf(int job) const {
  const auto found = accounts_.find(job);
  return found == accounts_.end() ? GpuUsage{} : found->second.usage;
}

}  // namespace fairwarp
