#include "hooks/cuda/estimates.h"

#include <algorithm>
#include <utility>

namespace fairwarp {
namespace {

// On a busy machine a thread may wake this long after the GPU has finished. One that waits longer than that beyond the
// expected end shows that the work is longer than was thought.
constexpr int64_t kLongestWakeNs = 20 * kMillisecond;
// Shorter gaps stay inside a span, so that a hundred thousand kernels a second do not make as many spans.
constexpr int64_t kLongestGapNs = kMillisecond;

}  // namespace

void Estimates::Add(const Call& call) {
  if (call.kind == Call::kUntracedLaunch) {
    Stream& stream = streams_[{call.context, call.stream}];
    const int64_t start_ns = std::max({call.entered_ns, stream.free_at_ns, stream.from_ns});
    if (start_ns > stream.free_at_ns + kLongestGapNs) {
      ReportUpTo(stream, stream.free_at_ns);
      stream.from_ns = stream.free_at_ns = start_ns;
    }
    stream.gpu = call.gpu;
    stream.idle_ns += start_ns - stream.free_at_ns;
    stream.free_at_ns = start_ns + call.predicted_ns;
    stream.since_sample_ns += call.predicted_ns;
    stream.may_be_running = true;
    Total& total = totals_[call.cost_key];
    total = {total.count + 1, total.total_ns + call.predicted_ns};
    return;
  }
  for (auto& [key, stream] : streams_) {
    if (!call.IsSync()) stream.since_sample_ns = 0;
    if (!call.IsSync() || !call.WaitsFor(key) || !std::exchange(stream.may_be_running, false)) continue;
    const bool overran = std::exchange(stream.overruns, false);
    stream.free_at_ns =
        std::max(stream.from_ns, overran ? call.returned_ns : std::min(stream.free_at_ns, call.returned_ns));
  }
}

void Estimates::NoteSampleEnded(int64_t now_ns) {
  for (auto& [key, stream] : streams_) {
    stream.free_at_ns = std::min(stream.free_at_ns, now_ns + stream.since_sample_ns);
    stream.may_be_running &= stream.since_sample_ns > 0;
  }
}

void Estimates::Advance(int64_t now_ns, bool program_waits) {
  for (auto entry = streams_.begin(); entry != streams_.end();) {
    Stream& stream = entry->second;
    // Work that was expected to end long ago is not what the program is waiting for now.
    const int64_t late_ns = now_ns - stream.free_at_ns;
    stream.overruns = program_waits && stream.may_be_running &&
                      (stream.overruns || (late_ns > kLongestWakeNs && late_ns < kSettleDelayNs));
    if (stream.overruns) stream.free_at_ns = std::max(stream.free_at_ns, now_ns);
    ReportUpTo(stream, std::min(stream.free_at_ns, now_ns));
    entry = stream.free_at_ns < now_ns - kSecond ? streams_.erase(entry) : std::next(entry);
  }
}

void Estimates::ReportUpTo(Stream& stream, int64_t until_ns) {
  if (until_ns <= stream.from_ns) return;
  const int64_t busy_ns = until_ns - stream.from_ns - std::exchange(stream.idle_ns, 0);
  // A newcomer may have had time slices inside a stretch with no gaps, so that is reported as a long kernel.
  const bool gapless = busy_ns == until_ns - stream.from_ns;
  if (busy_ns > 0)
    report_({stream.from_ns, until_ns, gapless ? 0 : busy_ns, gapless ? SpanKind::kLongKernel : SpanKind::kShortKernels,
             stream.gpu});
  stream.from_ns = until_ns;
}

std::unordered_map<uint64_t, Estimates::Total> Estimates::TakeTotals() { return std::exchange(totals_, {}); }

}  // namespace fairwarp
