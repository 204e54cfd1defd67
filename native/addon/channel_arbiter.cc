// Every job earns GPU time at the rate that weighted max-min fairness gives it, and pays for what it uses. A job in
// debt is held, but only while a job that is further behind has work. Nothing here is a tuned gain: charges are
// nanoseconds, and debts are repaid in full.
#include "addon/channel_arbiter.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fairwarp {
namespace {

constexpr int64_t kLongestSettleDelayNs = kSecond;
// Work that is this late is taken to be a long kernel, and not a short one whose record is slow.
constexpr int64_t kOverdueNs = 500 * kMillisecond;
constexpr int64_t kStaleNs = 150 * kMillisecond;
// No context keeps a GPU from the others for longer than this at a turn.
constexpr int64_t kLongestTurnNs = 8 * kMillisecond;
// A job that has had no work for this long stops holding others back.
constexpr int64_t kActiveNs = 12 * kMillisecond;
constexpr int64_t kRecentNs = kSecond;
constexpr double kDemandMemoryNs = 200 * kMillisecond;
// A job may save up what it earns in this time.
constexpr double kCreditNs = 100 * kMillisecond;
// A little more than there is, so that errors in charges do not idle the GPU for the sake of a very light job.
constexpr double kCapacity = 1.03;
constexpr double kUnlimitedRate = 2;
constexpr double kFillingDemand = 0.9;
// How far ahead a job may get before its turn ends: several times the run-ahead, and less than the others can save up.
constexpr double kHolderLeadNs = 80 * kMillisecond;
// Bounds the daemon's memory and time, whatever a job writes to its channel.
constexpr size_t kMostSpans = 32768;

}  // namespace

void Arbiter::AddSpan(int job, int process, Span span) {
  const int64_t longest_stretch_ns = std::max(processes_, 1) * kLongestTurnNs;
  if (span.claim == Claim::kLeftover && span.end_ns - span.start_ns > longest_stretch_ns) span.claim = Claim::kShared;
  if (spans_.size() < kMostSpans) spans_.push_back({span, job, process, false});
  Account& account = accounts_[job];
  account.active_at_ns = std::max(account.active_at_ns, span.end_ns);
  NoteDoubt(account, process, span);
}

// The charge for a run of kernels can be out by one of the driver's turns, which matters when runs are short.
void Arbiter::NoteDoubt(Account& account, int process, const Span& span) {
  if (span.claim == Claim::kShared)
    account.spanned_ns = std::min(account.spanned_ns + span.end_ns - span.start_ns, kSecond);
  if (span.claim != Claim::kQueued) return;
  const bool same_process = std::exchange(account.queued_process, process) == process;
  const bool short_run = std::exchange(account.spanned_ns, 0) < 2 * kLongestTurnNs;
  if (same_process && short_run && account.hungry) turns_until_ns_ = now_ns_ + kRecentNs;
}

void Arbiter::Observe(int job, int process, const ProcessGpu& state, int64_t updated_at_ns, int64_t now_ns) {
  const bool responsive = updated_at_ns > now_ns - kStaleNs;
  const bool waiting = responsive && state.held_threads > 0;
  if (!waiting && state.pending_since_ns <= 0) return;
  Account& account = accounts_[job];
  if (responsive) {
    account.active_at_ns = std::max(account.active_at_ns, now_ns);
    ++observed_processes_;
  }
  if (waiting && account.held) spans_.push_back({{now_ns_, now_ns, 0, Claim::kWaiting, 0}, job, process, true});
  if (state.pending_since_ns <= 0) return;

  account.queues_work = true;
  const int64_t since_ns = std::min(state.pending_since_ns, now_ns);
  const int64_t expected_end_ns = since_ns + std::clamp<int64_t>(state.pending_ns, 0, 60 * kSecond);
  const bool overdue = responsive && now_ns > expected_end_ns + kOverdueNs;
  guesses_.push_back({{since_ns, overdue ? now_ns : expected_end_ns, 0, Claim::kShared, 0}, job, process, false});
  if (!responsive) return;
  guesses_.push_back({{since_ns, now_ns, 0, Claim::kWaiting, 0}, job, process, false});
  oldest_pending_ns_ = std::min(oldest_pending_ns_, since_ns);
}

void Arbiter::Advance(int64_t now_ns) {
  const double elapsed_ns = std::min(now_ns - now_ns_, kSecond);
  if (std::exchange(now_ns_, now_ns) == 0) settled_until_ns_ = now_ns - kLongestSettleDelayNs;
  processes_ = std::max(std::exchange(observed_processes_, 0), processes_ - 1);
  Charge(now_ns);
  EstimateDemand(elapsed_ns);
  SetRates();
  UpdateBalances(elapsed_ns);
  ChooseHeld();
}

// Time is settled once every process has reported on it. What follows is swept again at each step, with guesses for
// the work in flight, so that a job is held when it passes its share and not a kernel or two later.
void Arbiter::Charge(int64_t now_ns) {
  const int64_t ready_ns = std::clamp(oldest_pending_ns_, now_ns - kLongestSettleDelayNs, now_ns - kSettleDelayNs);
  const int64_t frontier_ns = std::max(settled_until_ns_, ready_ns);
  const size_t reported = spans_.size();
  spans_.insert(spans_.end(), guesses_.begin(), guesses_.end());
  Sweep(spans_, settled_until_ns_, frontier_ns, settled_);
  UsageByJob recent;
  Sweep(spans_, frontier_ns, now_ns, recent);

  spans_.resize(reported);
  const auto is_settled = [&](const JobSpan& each) { return each.span.end_ns <= frontier_ns; };
  spans_.erase(std::remove_if(spans_.begin(), spans_.end(), is_settled), spans_.end());
  guesses_.clear();
  settled_until_ns_ = frontier_ns;
  oldest_pending_ns_ = std::numeric_limits<int64_t>::max();

  for (auto& [job, account] : accounts_) {
    const GpuUsage usage = {settled_[job].used_ns + recent[job].used_ns,
                            settled_[job].waited_ns + recent[job].waited_ns};
    account.step = {usage.used_ns - account.usage.used_ns, usage.waited_ns - account.usage.waited_ns};
    account.usage = usage;
  }
  for (auto entry = settled_.begin(); entry != settled_.end();) {
    entry = accounts_.count(entry->first) ? std::next(entry) : settled_.erase(entry);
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

void Arbiter::SetRates() {
  std::vector<Account*> claimants;
  double weights = 0;
  for (auto& [job, account] : accounts_) {
    account.hungry = false;
    if (account.share.weight <= 0) continue;
    claimants.push_back(&account);
    weights += account.share.weight;
  }
  const auto want = [](const Account* account) { return std::min(account->Demand(), account->share.ceiling); };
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

// When a hungry job cannot spend what it earns because it waits behind others, there is less to go round than the
// rates assume. All hungry jobs then lose the same stretch of earnings, which keeps their charges in proportion.
void Arbiter::UpdateBalances(double elapsed_ns) {
  double lost_ns = 0;
  for (auto& [job, account] : accounts_) {
    if (account.share.weight <= 0) continue;
    account.balance_ns += account.rate * elapsed_ns - account.step.used_ns;
    const double unspent_ns = std::min(account.balance_ns - account.rate * kCreditNs, account.step.waited_ns);
    if (account.hungry) lost_ns = std::max(lost_ns, std::min(unspent_ns / account.rate, elapsed_ns));
  }
  for (auto& [job, account] : accounts_) {
    if (account.hungry) account.balance_ns -= account.rate * lost_ns;
    account.balance_ns = account.share.weight > 0 ? std::min(account.balance_ns, account.rate * kCreditNs) : 0;
    const double ceiling = account.share.ceiling;
    const double allowed_ns = account.ceiling_balance_ns + ceiling * elapsed_ns - account.step.used_ns;
    account.ceiling_balance_ns = ceiling < 1 ? std::min(allowed_ns, ceiling * kCreditNs) : 0;
  }
}

void Arbiter::ChooseHeld() {
  double furthest_behind_ns = -std::numeric_limits<double>::infinity();
  recent_jobs_ = 0;
  has_ceiling_ = false;
  for (auto& [job, account] : accounts_) {
    account.held = account.ceiling_balance_ns < 0 || account.share.ceiling <= 0;
    recent_jobs_ += IsRecent(account);
    has_ceiling_ |= IsRecent(account) && account.share.ceiling < 1;
  }
  if (now_ns_ < turns_until_ns_) HoldThoseOutOfTurn();
  for (const auto& [job, account] : accounts_) {
    if (!account.held && account.share.weight > 0 && IsActive(account)) {
      furthest_behind_ns = std::max(furthest_behind_ns, account.BalanceInWallNs());
    }
  }
  for (auto& [job, account] : accounts_) {
    account.held |= account.balance_ns < 0 && account.BalanceInWallNs() < furthest_behind_ns;
  }
}

// While charges are in doubt, the jobs that could each fill the GPU alone have it one at a time. They lose nothing by
// that, and their spans are then their own. Frames would stutter, so they are left out of this.
void Arbiter::HoldThoseOutOfTurn() {
  const auto takes_turns = [&](const Account& account) {
    return !account.held && account.hungry && account.queues_work && IsActive(account) &&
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

GpuUsage Arbiter::UsageOf(int job) const {
  const auto found = accounts_.find(job);
  return found == accounts_.end() ? GpuUsage{} : found->second.usage;
}

}  // namespace fairwarp
