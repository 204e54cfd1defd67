#include "hooks/cuda/timeline.h"

#include <cmath>

namespace fairwarp {
namespace {

// How long a record may take after its kernel is known to have ended. It stays under the daemon's longest wait.
constexpr int64_t kRecordGraceNs = 400 * kMillisecond;
// A launch that is this far past its expected end, with nothing to show whether it has ended, has lost its record.
constexpr int64_t kOverdueNs = 3 * kSecond;
// A kernel that has never been timed has no expected end, and may really be very long.
constexpr int64_t kFirstRunOverdueNs = 60 * kSecond;
// CUPTI converts the GPU's clock to ours only roughly, so a record may seem this much too early or too late.
constexpr int64_t kClockErrorNs = 100 * kMillisecond;
// A shorter gap is launch latency, and not a wait for another context's time slice.
constexpr int64_t kShortestWaitNs = 100 * kMicrosecond;
// A shorter span has no room in it for a time slice of another context that has work.
constexpr int64_t kLongestCertainNs = kTimeSliceNs / 5;
// These bound the hook's memory.
constexpr size_t kMostLaunches = 65536;
constexpr size_t kMostRemembered = 16384;
// Estimates for fewer records than this move no share by as much as a point.
constexpr double kDegradedFraction = 0.02;

Span SpanOf(int gpu, int64_t start_ns, int64_t end_ns, bool measured) {
  const bool certain = measured && end_ns - start_ns <= kLongestCertainNs;
  return {start_ns, end_ns, certain ? end_ns - start_ns : 0, certain ? SpanKind::kShortKernels : SpanKind::kLongKernel,
          gpu};
}

bool IsPossible(const Execution& execution, int64_t earliest_ns, int64_t now_ns) {
  return execution.start_ns > 0 && execution.start_ns > earliest_ns - kClockErrorNs &&
         execution.end_ns > execution.start_ns && execution.end_ns < now_ns + kClockErrorNs;
}

}  // namespace

void Timeline::Add(const Call& call) {
  if (call.IsSync()) {
    for (auto& [key, stream] : streams_) {
      if (call.WaitsFor(key)) NoteSync(stream, call);
    }
    return;
  }
  if (early_.erase(call.correlation) > 0) return;
  if (launches_in_silence_++ == 0) silent_since_ns_ = call.entered_ns;
  if (launches_.size() >= kMostLaunches) return;
  const auto [entry, added] = launches_.try_emplace(call.correlation, Launch{call});
  if (added) streams_[{call.context, call.stream}].queue.push_back(&entry->second);
}

void Timeline::NoteSync(Stream& stream, const Call& sync) {
  for (auto launch = stream.queue.rbegin(); launch != stream.queue.rend() && (*launch)->finished_by_ns == 0; ++launch) {
    if ((*launch)->call.returned_ns <= sync.entered_ns) (*launch)->finished_by_ns = sync.returned_ns;
  }
}

Timeline::Launch* Timeline::FindLaunch(const Execution& execution) {
  const auto fits = [&](const Launch& launch) {
    return launch.call.gpu == execution.gpu && (launch.call.is_graph || !execution.is_graph) &&
           (launch.record == RecordState::kUnknown || launch.record == RecordState::kEstimated);
  };
  const auto found = launches_.find(execution.correlation);
  if (found != launches_.end() && fits(found->second)) return &found->second;
  if (!execution.is_graph) return nullptr;
  // CUPTI 13.0 gives graphs wrong ids once tracing has been restarted, so the oldest that was launched in time is
  // taken.
  Launch* oldest = nullptr;
  for (const auto& [key, stream] : streams_) {
    const auto first =
        std::find_if(stream.queue.begin(), stream.queue.end(), [&](Launch* each) { return fits(*each); });
    if (first == stream.queue.end() || (*first)->call.entered_ns > execution.end_ns) continue;
    if (!oldest || (*first)->call.entered_ns < oldest->call.entered_ns) oldest = *first;
  }
  return oldest;
}

void Timeline::Add(const Execution& execution, int64_t now_ns) {
  launches_in_silence_ = lost_in_silence_ = silent_since_ns_ = 0;
  Launch* launch = FindLaunch(execution);
  const bool timed = IsPossible(execution, launch ? launch->call.entered_ns : now_ns - 3600 * kSecond, now_ns);
  const int64_t span_ns = timed ? execution.end_ns - execution.start_ns : 0;
  (timed ? timed_ : untimed_) += 1;
  if (timed) typical_span_ns_ += (span_ns - typical_span_ns_) / (typical_span_ns_ == 0 ? 1 : 16);

  if (!launch) {
    // The driver and the device launch kernels of their own, and launches during a capture are not followed.
    if (early_.size() >= kMostRemembered) early_.clear();
    early_.insert(execution.correlation);
    if (timed) Emit(SpanOf(execution.gpu, execution.start_ns, execution.end_ns, true));
    return;
  }
  if (timed) {
    Cost& cost = CostOf(launch->call.cost_key);
    cost.Measure(launch->call.peers == Call::kCollective ? std::min(span_ns, kLongestCollectiveNs) : span_ns, now_ns);
    cost.name = execution.name;
    predictions_.Set(launch->call.cost_key, cost.mean_ns());
  }
  if (launch->record == RecordState::kEstimated) return;
  launch->record = timed ? RecordState::kTimed : RecordState::kUntimed;
  launch->start_ns = execution.start_ns;
  if (timed || launch->finished_by_ns == 0) launch->finished_by_ns = timed ? execution.end_ns : now_ns;
}

Timeline::Backlogs Timeline::Advance(int64_t now_ns, bool ending) {
  Backlogs backlogs;
  for (auto entry = streams_.begin(); entry != streams_.end();) {
    Stream& stream = entry->second;
    InferFinishes(stream);
    GiveUpOnOverdue(stream, now_ns, ending);
    Retire(stream, now_ns, ending);
    if (!stream.queue.empty()) Project(stream, backlogs[stream.queue.front()->call.gpu]);
    const bool disused = stream.queue.empty() && stream.reported_until_ns < now_ns - kSecond;
    entry = disused ? streams_.erase(entry) : std::next(entry);
  }
  Flush();
  for (; estimated_.size() > kMostRemembered; estimated_.pop_front()) launches_.erase(estimated_.front());
  if (typical_span_ns_ > 0) predictions_.SetTypical(typical_span_ns_);
  if (!ending) UpdateMeter(now_ns);
  return backlogs;
}

// A stream runs in order, so a launch has ended by the time that a later one starts.
void Timeline::InferFinishes(Stream& stream) {
  const Launch* later = nullptr;
  for (auto entry = stream.queue.rbegin(); entry != stream.queue.rend(); ++entry) {
    Launch& launch = **entry;
    if (later && launch.record != RecordState::kTimed && launch.call.returned_ns <= later->call.entered_ns) {
      const int64_t bound_ns = later->record == RecordState::kTimed ? later->start_ns : later->finished_by_ns;
      launch.finished_by_ns = launch.finished_by_ns > 0 ? std::min(launch.finished_by_ns, bound_ns) : bound_ns;
    }
    if (launch.finished_by_ns > 0) later = &launch;
  }
}

void Timeline::GiveUpOnOverdue(Stream& stream, int64_t now_ns, bool ending) {
  if (stream.queue.empty()) return;
  const Launch& oldest = *stream.queue.front();
  const int64_t mean_ns = CostOf(oldest.call.cost_key).mean_ns();
  const int64_t timeout_ns = mean_ns > 0 ? 4 * mean_ns + kOverdueNs : kFirstRunOverdueNs;
  const int64_t ready_ns = std::max(oldest.call.entered_ns, stream.reported_until_ns);
  if (!ending && (oldest.finished_by_ns > 0 || now_ns < ready_ns + timeout_ns)) return;
  for (Launch* launch : stream.queue) {
    if (launch->finished_by_ns == 0 && (ending || launch->call.entered_ns < now_ns - kOverdueNs)) {
      launch->finished_by_ns = now_ns;
    }
  }
}

void Timeline::Retire(Stream& stream, int64_t now_ns, bool ending) {
  for (; !stream.queue.empty(); stream.queue.pop_front()) {
    Launch& launch = *stream.queue.front();
    const bool missing = launch.record == RecordState::kUnknown;
    if (launch.finished_by_ns == 0 || (missing && !ending && now_ns < launch.finished_by_ns + kRecordGraceNs)) return;
    if (launch.record == RecordState::kTimed) {
      ReportRun(stream, launch, launch.start_ns, launch.finished_by_ns, true);
    } else if (meter_ != Meter::kNoRecords) {
      const int64_t start_ns = std::max(launch.call.entered_ns, stream.reported_until_ns);
      ReportRun(stream, launch, start_ns, EstimateEnd(stream, start_ns, now_ns),
                CostOf(launch.call.cost_key).IsFresh(now_ns));
    }
    if (missing) {
      launch.record = RecordState::kEstimated;
      estimated_.push_back(launch.call.correlation);
      lost_ += 1;
      lost_in_silence_ += launches_in_silence_ > 0;
    } else {
      launches_.erase(uint32_t{launch.call.correlation});
    }
  }
}

// Estimates the end of the stream's oldest launch, whose record has no times. It takes the kernel's recent mean.
// Failing that, it divides the time evenly among the launches that are known to have ended by the same moment.
int64_t Timeline::EstimateEnd(const Stream& stream, int64_t start_ns, int64_t now_ns) {
  const Launch& launch = *stream.queue.front();
  const int64_t window_ns = std::max<int64_t>(0, launch.finished_by_ns - start_ns);
  Cost& cost = CostOf(launch.call.cost_key);
  if (cost.IsFresh(now_ns)) return start_ns + std::min(window_ns, cost.mean_ns());
  const auto others = std::partition_point(stream.queue.begin(), stream.queue.end(), [&](const Launch* each) {
    return each->finished_by_ns > 0 && each->finished_by_ns <= launch.finished_by_ns;
  });
  const int64_t span_ns = window_ns / std::max<int64_t>(1, others - stream.queue.begin());
  cost.Estimate(span_ns);
  predictions_.Set(launch.call.cost_key, cost.mean_ns());
  typical_span_ns_ = cost.mean_ns();
  return start_ns + span_ns;
}

void Timeline::ReportRun(Stream& stream, const Launch& launch, int64_t start_ns, int64_t end_ns, bool measured) {
  const int gpu = launch.call.gpu;
  const int64_t ready_ns = std::max(launch.call.entered_ns, stream.reported_until_ns);
  if (start_ns - ready_ns > kShortestWaitNs) Emit({ready_ns, start_ns, 0, SpanKind::kWaiting, gpu});
  stream.reported_until_ns = std::max(stream.reported_until_ns, end_ns);
  if (end_ns <= start_ns) return;
  const bool collective = launch.call.peers == Call::kCollective;
  Emit(collective ? Span{start_ns, end_ns, 0, SpanKind::kCollective, gpu} : SpanOf(gpu, start_ns, end_ns, measured));
}

// Streams may run side by side, so the GPU is expected to drain when the longest of them does.
void Timeline::Project(const Stream& stream, Backlog& backlog) {
  int64_t at_ns = stream.reported_until_ns;
  int64_t pending_ns = 0;
  const int64_t since_ns = std::max(at_ns, stream.queue.front()->call.entered_ns);
  for (const Launch* launch : stream.queue) {
    const int64_t start_ns = std::max(at_ns, launch->call.entered_ns);
    at_ns = launch->record == RecordState::kTimed ? launch->finished_by_ns : start_ns + ExpectedNs(*launch);
    if (launch->finished_by_ns > 0) at_ns = std::min(at_ns, launch->finished_by_ns);
    pending_ns += std::max<int64_t>(0, at_ns - start_ns);
    backlog.unfinished |= launch->finished_by_ns == 0;
    backlog.in_collective |= launch->call.peers != Call::kAlone;
  }
  backlog.since_ns = backlog.since_ns > 0 ? std::min(backlog.since_ns, since_ns) : since_ns;
  backlog.pending_ns = std::max(backlog.pending_ns, pending_ns);
  backlog.drains_at_ns = std::max(backlog.drains_at_ns, at_ns);
}

// Joins neighbours, so that a hundred thousand kernels a second do not make as many spans.
void Timeline::Emit(const Span& span) {
  const bool alike = span.gpu == merging_.gpu && span.kind == merging_.kind &&
                     (span.kind == SpanKind::kShortKernels || span.kind == SpanKind::kLongKernel);
  if (alike && merging_.end_ns > 0 && span.start_ns >= merging_.start_ns &&
      span.start_ns <= merging_.end_ns + kShortestWaitNs) {
    const int64_t overlap_ns = std::max<int64_t>(0, merging_.end_ns - span.start_ns);
    merging_.certain_ns += std::max<int64_t>(0, span.certain_ns - overlap_ns);
    merging_.end_ns = std::max(merging_.end_ns, span.end_ns);
    return;
  }
  Flush();
  merging_ = span;
}

void Timeline::Flush() {
  if (merging_.end_ns > 0) report_(merging_);
  merging_ = {};
}

void Timeline::UpdateMeter(int64_t now_ns) {
  const int64_t silence_ns = launches_in_silence_ > 0 ? now_ns - silent_since_ns_ : 0;
  // One very long kernel also sends no records. So the meter counts as lost only if several launches are known to have
  // ended without one, or a great many have been made.
  const bool silent =
      (silence_ns > kSecond && lost_in_silence_ >= 8) || (silence_ns > 5 * kSecond && launches_in_silence_ > 256);
  const double tolerated = std::max(2.0, kDegradedFraction * timed_);
  if (silent) {
    meter_ = Meter::kNoRecords;
  } else if (untimed_ + lost_ > tolerated) {
    meter_ = untimed_ > lost_ ? Meter::kRecordsUntimed : Meter::kRecordsLost;
  } else if (timed_ > untimed_ + lost_) {
    meter_ = Meter::kMetered;
  }
  const double kept = std::exp(static_cast<double>(meter_updated_at_ns_ - now_ns) / (2 * kSecond));
  for (double* count : {&timed_, &untimed_, &lost_}) *count *= kept;
  meter_updated_at_ns_ = now_ns;
}

Cost& Timeline::CostOf(uint64_t key) {
  // A program whose grids change with every input makes keys without end.
  if (costs_.size() >= kMostRemembered && costs_.count(key) == 0) costs_.clear();
  return costs_[key];
}

const std::string* Timeline::NameOf(uint64_t key) const {
  const auto found = costs_.find(key);
  return found == costs_.end() ? nullptr : found->second.name;
}

int64_t Timeline::ExpectedNs(const Launch& launch) {
  const int64_t mean_ns = CostOf(launch.call.cost_key).mean_ns();
  return mean_ns > 0 ? mean_ns : launch.call.predicted_ns;
}

}  // namespace fairwarp
