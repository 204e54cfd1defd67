#include "addon/arbiter/machine_arbiter.h"

#include <algorithm>
#include <functional>

namespace fairwarp {
namespace {

// A lone rank's peers, if it has any, are on other machines, and it can only be paced like any other job.
bool HasPeers(const Gang& gang) { return __builtin_popcount(gang.gpus()) > 1; }

}  // namespace

void MachineArbiter::CountCollectives(int job, const CollectiveCounts& launched, int64_t now_ns) {
  gangs_.try_emplace(job, job).first->second.Count(launched, now_ns);
}

void MachineArbiter::Observe(int job, int process, const ProcessSlot& slot, int64_t now_ns) {
  const auto gang = gangs_.find(job);
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    const ProcessState state = {slot.gpus[gpu], slot.updated_at_ns, (slot.finished_gpus >> gpu & 1) != 0,
                                (slot.collective_gpus >> gpu & 1) != 0};
    arbiters_[gpu].Observe(job, process, state, now_ns);
    if (gang != gangs_.end()) gang->second.Observe(gpu, process, state);
  }
}

void MachineArbiter::AddSpan(int job, int process, Span span) {
  if (span.gpu >= gpu_count()) return;
  if (span.kind == SpanKind::kCollective)
    return gangs_.try_emplace(job, job).first->second.AddCollective(process, span);
  arbiters_[span.gpu].AddSpan(job, process, span);
}

void MachineArbiter::Advance(int64_t now_ns) {
  for (auto& [job, gang] : gangs_) gang.ReportCollectives(arbiters_, now_ns);
  for (GpuArbiter& arbiter : arbiters_) arbiter.Charge(now_ns);

  std::vector<Gang*> in_order;
  for (auto& [job, gang] : gangs_) {
    gang.ReadStatus(arbiters_, now_ns);
    if (HasPeers(gang)) in_order.push_back(&gang);
  }
  std::sort(in_order.begin(), in_order.end(), [](const Gang* a, const Gang* b) {
    return std::pair(a->IsInTurn(), a->lag_ns()) > std::pair(b->IsInTurn(), b->lag_ns());
  });
  uint32_t taken_gpus = 0;
  for (Gang* gang : in_order) gang->Decide(arbiters_, taken_gpus, now_ns);
  for (GpuArbiter& arbiter : arbiters_) arbiter.ChooseHeld();
}

JobOrders MachineArbiter::OrdersFor(int job) const {
  JobOrders orders;
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    orders.held_gpus |= arbiters_[gpu].IsHeld(job) << gpu;
    orders.contended_gpus |= arbiters_[gpu].IsContended(job) << gpu;
    orders.traced_gpus |= arbiters_[gpu].NeedsTracing(job) << gpu;
  }
  const auto found = gangs_.find(job);
  if (found == gangs_.end() || !HasPeers(found->second)) return orders;
  // A held gang's ranks may catch up with the one furthest ahead, so even a rank with no rival must not queue far
  // ahead.
  const Gang& gang = found->second;
  if (orders.contended_gpus & gang.gpus()) orders.contended_gpus |= gang.gpus();
  orders.allowed_collectives = &gang.allowed();
  return orders;
}

bool MachineArbiter::TakesLongTurns(int job) const {
  const uint32_t shared_gpus = OrdersFor(job).traced_gpus;
  return std::any_of(gangs_.begin(), gangs_.end(), [&](const auto& entry) {
    const Gang& gang = entry.second;
    return HasPeers(gang) && gang.takes_turns() && (gang.gpus() & shared_gpus) != 0;
  });
}

bool MachineArbiter::HasContention() const {
  return std::any_of(arbiters_.begin(), arbiters_.end(), std::mem_fn(&GpuArbiter::HasContention));
}

void MachineArbiter::Remove(int job) {
  for (GpuArbiter& arbiter : arbiters_) arbiter.Remove(job);
  gangs_.erase(job);
}

}  // namespace fairwarp
