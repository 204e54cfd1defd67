#include "hooks/cuda/bookkeeper.h"

#include "channel/shared_memory.h"

namespace fairwarp {
namespace {

// Records correct the predicted length of the GPU's queue, so they must come a little sooner than that queue empties.
constexpr int64_t kTracingFlushNs = kContendedRunAheadNs * 4 / 5;
// Between samples, only the last sample's records are still to come, and nothing is waiting on them yet.
constexpr int64_t kGapFlushNs = 100 * kMillisecond;
// With no launch outstanding, the only records are of kernels that the driver or the device launched by itself.
constexpr int64_t kIdleFlushNs = kSecond;

void SetBit(uint32_t& bits, int gpu, bool value) {
  const uint32_t bit = 1u << gpu;
  if (((Load(bits) & bit) != 0) != value)
    value ? __atomic_fetch_or(&bits, bit, __ATOMIC_SEQ_CST) : __atomic_fetch_and(&bits, ~bit, __ATOMIC_SEQ_CST);
}

}  // namespace

void Bookkeeper::Submit(Call& call) {
  if (call.IsSync()) return sampler_.NoteDrained();
  call.predicted_ns = predictions_.Expect(call.cost_key);
  sampler_.AddWork(call.predicted_ns);
  if (call.kind == Call::kUntracedLaunch) return;

  call.predicted_ns = predictions_.Predict(call.cost_key);
  run_ahead_[call.gpu].Add(call.entered_ns, call.predicted_ns);
  if (!IsMetered()) return;
  // The daemon should know of the work now, and not only after the next collection.
  SetBit(slot_.finished_gpus, call.gpu, false);
  if (call.peers != Call::kAlone) SetBit(slot_.collective_gpus, call.gpu, true);
  if (Load(slot_.gpus[call.gpu].pending_since_ns) != 0) return;
  Store(slot_.updated_at_ns, call.entered_ns);
  Store(slot_.gpus[call.gpu].pending_since_ns, call.entered_ns);
}

void Bookkeeper::Add(const Call& call) {
  estimates_.Add(call);
  if (call.kind != Call::kUntracedLaunch) timeline_.Add(call);
}

void Bookkeeper::Add(const Execution& execution, int64_t now_ns) {
  timeline_.Add(execution, now_ns);
  has_new_records_ = true;
}

bool Bookkeeper::TakeFlush(bool tracing, int64_t now_ns) {
  if (timeline_.IsEmpty() && !tracing) return false;
  const int64_t period_ns = timeline_.IsEmpty() ? kIdleFlushNs : tracing ? kTracingFlushNs : kGapFlushNs;
  if (now_ns < flushed_at_ns_ + period_ns) return false;
  flushed_at_ns_ = now_ns;
  return true;
}

void Bookkeeper::Advance(int64_t now_ns, bool program_waits, bool ending) {
  const Timeline::Backlogs backlogs = timeline_.Advance(now_ns, ending);
  if (std::exchange(has_new_records_, false)) estimates_.NoteSampleEnded(now_ns);
  estimates_.Advance(now_ns, program_waits);
  metered_ = !IsUnmetered(timeline_.meter());
  for (int gpu = 0; gpu < kMaxGpus; ++gpu) {
    const Backlog backlog = IsMetered() ? backlogs[gpu] : Backlog();
    Store(slot_.gpus[gpu].pending_ns, backlog.pending_ns);
    Store(slot_.gpus[gpu].pending_since_ns, backlog.since_ns);
    SetBit(slot_.finished_gpus, gpu, backlog.since_ns > 0 && !backlog.unfinished);
    SetBit(slot_.collective_gpus, gpu, backlog.in_collective);
    run_ahead_[gpu].Correct(backlog.drains_at_ns);
  }
  Store(slot_.updated_at_ns, now_ns);
}

bool Bookkeeper::ChooseTracing(bool trace_all, bool has_waiter, int64_t now_ns) {
  const bool loses_records = timeline_.meter() == Meter::kRecordsLost || !IsMetered();
  return sampler_.Advance({trace_all, !timeline_.IsEmpty(), loses_records, has_waiter, timeline_.typical_span_ns()},
                          now_ns);
}

std::vector<KernelTotal> Bookkeeper::TakeUntraced() {
  std::vector<KernelTotal> kernels;
  for (const auto& [key, total] : estimates_.TakeTotals()) {
    const std::string* name = timeline_.NameOf(key);
    kernels.push_back({name ? *name : "", total.count, total.total_ns});
  }
  return kernels;
}

}  // namespace fairwarp
