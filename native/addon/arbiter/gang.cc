#include "addon/arbiter/gang.h"

#include <algorithm>
#include <utility>

namespace fairwarp {
namespace {

// A GPU stops being a rank's after this long without a collective, which is far longer than a step of training.
constexpr int64_t kRankMemoryNs = 30 * kSecond;
// A collective's charge waits this long for its peers' records. That is many flushes, and well short of the second
// after which the arbiter settles the time regardless.
constexpr int64_t kLongestPeerWaitNs = 250 * kMillisecond;
// At a handover, the waiting side is released this long before the other's queue empties. It is one step of the
// arbiter, since waiting for the next step would leave the GPU idle.
constexpr int64_t kHandoverLeadNs = 5 * kMillisecond;
// Neither side waits longer than this for the other's queue, since the GPUs that have emptied stand idle.
constexpr int64_t kLongestHandoverNs = 60 * kMillisecond;
// A turn ends after this long even if balances do not call for it, which keeps every hold under a second.
constexpr int64_t kLongestTurnNs = 700 * kMillisecond;
// A held gang that has launched no collective for this long has stopped. It is longer than the work that may be queued.
constexpr int64_t kStoppedAfterNs = 30 * kMillisecond;
// Before this many collectives, a rank that has launched twice as many as another may simply be ahead.
constexpr int64_t kCountsForStride = 32;
// A rank's stride is how many collectives it launches for each one of the rank that launches fewest. Pipelines have
// strides of 1 or 2, so a far greater ratio is not taken for one.
constexpr int64_t kLongestStride = 8;
// These bound the daemon's memory and time, whatever a job writes to its channel.
constexpr size_t kMostCollectives = 8192;
constexpr int64_t kLargestCount = int64_t{1} << 56;

}  // namespace

template <typename Visit>
void Gang::ForEachRank(Visit visit) {
  for (int gpu = 0; gpu < kMaxGpus; ++gpu) {
    if (gpus_ >> gpu & 1) visit(ranks_[gpu], gpu);
  }
}

void Gang::AddCollective(int process, const Span& span) {
  Rank& rank = ranks_[span.gpu];
  if (rank.collectives.size() >= kMostCollectives) return;
  // Streams report one after another, and the search for a collective's peers needs them in order of their ends.
  const auto is_later = [&](const Collective& each) { return each.span.end_ns > span.end_ns; };
  const auto first_later =
      std::find_if_not(rank.collectives.rbegin(), rank.collectives.rend() - rank.reported, is_later).base();
  rank.collectives.insert(first_later, {span, process});
}

void Gang::Observe(int gpu, int process, const ProcessState& state) {
  if (state.gpu.pending_since_ns <= 0) return;
  Rank& rank = ranks_[gpu];
  if (rank.pending_since_ns == 0 || state.gpu.pending_since_ns < rank.pending_since_ns)
    rank.pending_since_ns = state.gpu.pending_since_ns;
  if (state.in_collective) rank.process = process;
}

void Gang::Count(const CollectiveCounts& launched, int64_t now_ns) {
  for (int gpu = 0; gpu < kMaxGpus; ++gpu) {
    const int64_t count = std::clamp<int64_t>(launched[gpu], 0, kLargestCount);
    if (std::exchange(ranks_[gpu].launched, count) != count) moved_at_ns_ = ranks_[gpu].launched_at_ns = now_ns;
  }
}

// Returns when the last rank joined the collective, before which the others were spinning. A collective ends at about
// the same time on all its ranks, so on each GPU the overlapping one that ends nearest is taken to be the same one.
int64_t Gang::LastArrivalNs(const Span& collective) const {
  int64_t arrival_ns = collective.start_ns;
  for (const Rank& peer : ranks_) {
    const auto later =
        std::partition_point(peer.collectives.begin(), peer.collectives.end(),
                             [&](const Collective& each) { return each.span.end_ns < collective.end_ns; });
    const Span* nearest = later == peer.collectives.end() ? nullptr : &later->span;
    const Span* earlier = later == peer.collectives.begin() ? nullptr : &std::prev(later)->span;
    if (nearest && nearest->start_ns >= collective.end_ns) nearest = nullptr;
    if (earlier && (!nearest || collective.end_ns - earlier->end_ns < nearest->end_ns - collective.end_ns))
      nearest = earlier;
    if (nearest && nearest->start_ns < collective.end_ns) arrival_ns = std::max(arrival_ns, nearest->start_ns);
  }
  return arrival_ns;
}

void Gang::ReportCollectives(std::vector<GpuArbiter>& arbiters, int64_t now_ns) {
  int64_t known_until_ns = now_ns;
  for (Rank& rank : ranks_) {
    if (rank.pending_since_ns > 0) known_until_ns = std::min(known_until_ns, std::exchange(rank.pending_since_ns, 0));
  }
  known_until_ns = std::max(known_until_ns, now_ns - kLongestPeerWaitNs);

  for (size_t gpu = 0; gpu < arbiters.size(); ++gpu) {
    Rank& rank = ranks_[gpu];
    for (size_t index = rank.reported; index < rank.collectives.size(); ++index) {
      const auto& [span, process] = rank.collectives[index];
      const bool is_known = index == rank.reported && span.end_ns <= known_until_ns;
      // Until its peers have reported, a long collective is more likely to have been spinning.
      const int64_t arrival_ns =
          is_known ? LastArrivalNs(span) : std::max(LastArrivalNs(span), span.end_ns - kLongestCollectiveNs);
      for (const Span& part : {Span{span.start_ns, arrival_ns, 0, SpanKind::kSpinning, span.gpu},
                               Span{arrival_ns, span.end_ns, 0, SpanKind::kLongKernel, span.gpu}}) {
        if (part.start_ns == part.end_ns) continue;
        is_known ? arbiters[gpu].AddSpan(job_, process, part) : arbiters[gpu].AddGuess(job_, process, part);
      }
      rank.reported += is_known;
    }
  }
  for (Rank& rank : ranks_) {
    for (; rank.reported > 0 && rank.collectives.front().span.end_ns < known_until_ns - kLongestHandoverNs;
         --rank.reported)
      rank.collectives.pop_front();
  }
}

void Gang::ReadStatus(const std::vector<GpuArbiter>& arbiters, int64_t now_ns) {
  gpus_ = 0;
  worst_ = {};
  is_exchanging_ = true;
  for (size_t gpu = 0; gpu < arbiters.size(); ++gpu) {
    Rank& rank = ranks_[gpu];
    if (rank.launched_at_ns == 0) continue;
    const RankStatus& status = rank.status = arbiters[gpu].RankStatusOf(job_);
    if (rank.launched_at_ns < now_ns - kRankMemoryNs && !status.in_collective) continue;
    gpus_ |= 1u << gpu;
    worst_.wants_more |= status.wants_more;
    worst_.over_ceiling |= status.over_ceiling;
    worst_.has_work |= status.has_work;
    worst_.is_spinning |= status.is_spinning;
    is_exchanging_ &= status.is_spinning;
    worst_.in_collective |= status.in_collective;
    worst_.lag_ns = std::min(worst_.lag_ns, status.lag_ns);
    worst_.non_gang_lag_ns = std::min(worst_.non_gang_lag_ns, status.non_gang_lag_ns);
    worst_.drains_at_ns = std::max(worst_.drains_at_ns, status.drains_at_ns);
    worst_.rivals_drain_at_ns = std::max(worst_.rivals_drain_at_ns, status.rivals_drain_at_ns);
  }
  // A gang that wants less than its share is never held, and its rivals give way to it as to any light job.
  if (worst_.wants_more) wanted_more_at_ns_ = now_ns;
  takes_turns_ = wanted_more_at_ns_ > now_ns - 2 * kGangCycleNs;
}

Gang::Phase Gang::NextPhase(bool may_begin, int64_t now_ns) const {
  const double half_cycle_ns = kGangCycleNs / 2;
  const bool overlong = now_ns > phase_since_ns_ + kLongestTurnNs;
  const auto has_drained = [&](int64_t drains_at_ns) {
    return drains_at_ns < now_ns + kHandoverLeadNs || now_ns > phase_since_ns_ + kLongestHandoverNs;
  };
  if (!takes_turns_) return Phase::kRunning;
  switch (phase_) {
    case Phase::kWaiting:
      // It begins when ordinary jobs owe it half a cycle. Other gangs may be waiting too, so against them it is enough
      // not to be far ahead.
      return may_begin && worst_.lag_ns >= -half_cycle_ns && (overlong || worst_.non_gang_lag_ns >= half_cycle_ns)
                 ? Phase::kDrainingRivals
                 : phase_;
    case Phase::kDrainingRivals:
      return has_drained(worst_.rivals_drain_at_ns) ? Phase::kRunning : phase_;
    case Phase::kRunning:
      return worst_.lag_ns < (overlong ? half_cycle_ns : -half_cycle_ns) ? Phase::kDraining : phase_;
    case Phase::kDraining:
      return has_drained(worst_.drains_at_ns) ? Phase::kWaiting : phase_;
  }
  return phase_;
}

void Gang::Decide(std::vector<GpuArbiter>& arbiters, uint32_t& taken_gpus, int64_t now_ns) {
  const bool is_free = (taken_gpus & gpus_) == 0;
  Phase next = NextPhase(is_free, now_ns);
  // Two gangs can both be running only if they have just begun to compete.
  if (next == Phase::kRunning && takes_turns_ && !is_free) next = Phase::kWaiting;
  if (std::exchange(phase_, next) != next) phase_since_ns_ = now_ns;
  // A gang that is due keeps others from beginning on its GPUs, or it might never find them all free.
  if (IsInTurn() || (takes_turns_ && NextPhase(true, now_ns) == Phase::kDrainingRivals)) taken_gpus |= gpus_;

  const GangOrder order = {worst_.over_ceiling || phase_ != Phase::kRunning, takes_turns_,
                           takes_turns_ && phase_ != Phase::kWaiting && !worst_.over_ceiling, is_exchanging_};
  if (order.held) AllowCollectives(now_ns);
  const int64_t step_from_ns = std::max(std::exchange(stepped_at_ns_, now_ns), now_ns - kSettleDelayNs);
  ForEachRank([&](const Rank& rank, int gpu) {
    arbiters[gpu].SetGangOrder(job_, order);
    // Spinning for a peer that is itself kept waiting is waiting too. Spinning for an idle peer is not.
    if (rank.status.is_spinning && worst_.has_work) arbiters[gpu].AddWait(job_, rank.process, step_from_ns, now_ns);
  });
}

// Lets each rank of a held gang catch up with the one that is furthest ahead, counting from when they were last even.
void Gang::AllowCollectives(int64_t now_ns) {
  const bool has_stopped = now_ns > moved_at_ns_ + kStoppedAfterNs;
  if (has_stopped && !worst_.in_collective)
    ForEachRank([](Rank& rank, int) { rank.launched_when_even = rank.launched; });

  // The middle stages of a pipeline launch two collectives for each one of the first stage's.
  int64_t fewest = kLargestCount, most_steps = 0;
  ForEachRank([&](const Rank& rank, int) { fewest = std::clamp<int64_t>(rank.launched, 1, fewest); });
  const auto stride = [&](const Rank& rank) {
    return std::clamp<int64_t>((rank.launched + fewest / 2) / fewest, 1,
                               fewest < kCountsForStride ? 1 : kLongestStride);
  };
  ForEachRank([&](const Rank& rank, int) {
    most_steps = std::max(most_steps, (rank.launched - rank.launched_when_even + stride(rank) - 1) / stride(rank));
  });

  // If the strides are wrong, one rank ends up spinning for another that is held. The counts are then shifted, so that
  // the spinning ranks launch no more and the held ones launch one more.
  const bool is_stuck = has_stopped && worst_.is_spinning && !is_exchanging_;
  if (is_stuck) moved_at_ns_ = now_ns;
  ForEachRank([&](Rank& rank, int gpu) {
    const int64_t stretch = most_steps * stride(rank);
    if (is_stuck && (rank.status.is_spinning || rank.launched >= rank.launched_when_even + stretch))
      rank.launched_when_even = rank.launched + !rank.status.is_spinning - stretch;
    allowed_[gpu] = rank.launched_when_even + stretch;
  });
}

}  // namespace fairwarp
