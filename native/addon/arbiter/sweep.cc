#include "addon/arbiter/sweep.h"

#include <algorithm>
#include <array>

namespace fairwarp {
namespace {

constexpr int kSpanKinds = static_cast<int>(SpanKind::kSpinning) + 1;
// A shorter gap between kernels is launch latency.
constexpr int64_t kBurstGapNs = 100 * kMicrosecond;
// A measured time slice outside this range is taken to be an error.
constexpr int64_t kShortestSliceNs = kTimeSliceNs / 8, kLongestSliceNs = 8 * kTimeSliceNs;
// One measurement moves the length of a time slice by at most this part of it, so that the odd wrong one does little
// harm.
constexpr int64_t kSliceCorrectionParts = 16;

struct Edge {
  int64_t at_ns;
  int step;
  size_t context;
  const JobSpan* source;
};

}  // namespace

bool Sweep::Burst::HasEnded(int64_t at_ns) const { return at_ns > end_ns + kBurstGapNs; }

struct Sweep::Job {
  GpuUsage* usage;
  int held_spans = 0;
  double wanted = 0;
  double used = 0;
  double occupied = 0;  // As `used`, but with spinning included.
};

// The spans of one process that are open at the sweep's position. Its streams overlap, and count once.
struct Sweep::Context {
  size_t job;
  Burst* burst;
  bool draws_frames = false;
  double certain_sum = 0;
  std::array<int, kSpanKinds> open{};

  double certain() const { return std::clamp(certain_sum, 0.0, 1.0); }
  bool HasOpen(SpanKind kind) const { return open[static_cast<int>(kind)] > 0; }
  bool IsLong() const { return HasOpen(SpanKind::kLongKernel) || HasOpen(SpanKind::kSpinning); }
  bool IsRunning() const { return IsLong() || HasOpen(SpanKind::kShortKernels); }
  bool Contends() const { return IsRunning() || HasOpen(SpanKind::kWaiting); }
};

void Sweep::Advance(const std::vector<JobSpan>& spans, int64_t to_ns) {
  std::map<int, size_t> job_indexes;
  std::map<ProcessKey, size_t> context_indexes;
  std::vector<Job> jobs;
  std::vector<Context> contexts;
  const auto index_of = [&](ProcessKey key) {
    const auto [job, new_job] = job_indexes.try_emplace(key.first, jobs.size());
    if (new_job) jobs.push_back({&usage_[key.first]});
    const auto [context, new_context] = context_indexes.try_emplace(key, contexts.size());
    if (new_context) contexts.push_back({job->second, &bursts_[key]});
    return context->second;
  };
  for (auto burst = bursts_.begin(); burst != bursts_.end();) {
    const bool is_recent = burst->second.end_ns > position_ns_ - 4 * kLongestSliceNs;
    if (is_recent) index_of(burst->first);
    burst = is_recent ? std::next(burst) : bursts_.erase(burst);
  }

  std::vector<Edge> edges;
  for (const JobSpan& source : spans) {
    const int64_t start_ns = std::max(source.span.start_ns, position_ns_);
    const int64_t end_ns = std::min(source.span.end_ns, to_ns);
    if (start_ns >= end_ns) continue;
    const size_t context = index_of({source.job, source.process});
    contexts[context].draws_frames |= source.source == JobSpan::kFrames;
    edges.push_back({start_ns, 1, context, &source});
    edges.push_back({end_ns, -1, context, &source});
  }
  std::sort(edges.begin(), edges.end(), [](const Edge& a, const Edge& b) { return a.at_ns < b.at_ns; });

  for (const Edge& edge : edges) {
    DivideUpTo(contexts, jobs, edge.at_ns);
    const Span& span = edge.source->span;
    Context& context = contexts[edge.context];
    context.certain_sum += edge.step * static_cast<double>(span.certain_ns) / (span.end_ns - span.start_ns);
    context.open[static_cast<int>(span.kind)] += edge.step;
    if (edge.source->source == JobSpan::kHold) jobs[context.job].held_spans += edge.step;
  }
  DivideUpTo(contexts, jobs, to_ns);
}

void Sweep::DivideUpTo(std::vector<Context>& contexts, std::vector<Job>& jobs, int64_t until_ns) {
  if (until_ns <= position_ns_) return;
  for (Context& context : contexts) {
    if (!context.IsRunning() || !context.burst->HasEnded(position_ns_)) continue;
    MeasureSlice(context, contexts);
    *context.burst = {context.burst->end_ns, position_ns_, position_ns_};
  }
  while (position_ns_ < until_ns) {
    int64_t piece_end_ns = until_ns;
    const Context* running = FollowSlices(contexts, piece_end_ns);
    Charge(contexts, jobs, running, piece_end_ns);
    position_ns_ = piece_end_ns;
    for (Context& context : contexts) MakeUpShortfall(context, contexts, jobs);
  }
}

// Measures the driver's time slice. A context that runs out of work and soon has more waits for one slice of each other
// context. If none of those ran out of work meanwhile, the wait divided by their number is the length of a slice.
void Sweep::MeasureSlice(const Context& returning, const std::vector<Context>& contexts) {
  const int64_t left_ns = returning.burst->end_ns, away_ns = position_ns_ - left_ns;
  int others = 0;
  for (const Context& other : contexts) {
    if (&other == &returning || other.burst->end_ns <= left_ns) continue;
    if (!other.IsLong() || other.burst->previous_end_ns > left_ns) return;
    ++others;
  }
  if (others == 0 || unclear_at_ns_ > left_ns + kBurstGapNs || returning.burst->waited_ns * 2 < away_ns) return;
  const int64_t step_ns = slice_ns_ / kSliceCorrectionParts;
  slice_ns_ = std::clamp(std::clamp(away_ns / others, slice_ns_ - step_ns, slice_ns_ + step_ns), kShortestSliceNs,
                         kLongestSliceNs);
}

// Returns the context with a long kernel whose time slice it is thought to be, and brings `until_ns` back to the end of
// that time slice. A burst begins with a time slice of its own, and after that time slices go round. Null means that
// they share equally.
const Sweep::Context* Sweep::FollowSlices(std::vector<Context>& contexts, int64_t& until_ns) {
  Context *latest = nullptr, *next = nullptr, *certain = nullptr;
  for (Context& context : contexts) {
    if (!context.IsRunning()) continue;
    if (context.draws_frames) return unclear_at_ns_ = until_ns, nullptr;
    const int64_t slice_at_ns = context.burst->slice_at_ns;
    if (!latest || slice_at_ns > latest->burst->slice_at_ns) latest = &context;
    if (context.IsLong() && (!next || slice_at_ns < next->burst->slice_at_ns)) next = &context;
    if (context.certain() > 0.5) certain = &context;
  }
  if (!next && !certain) return nullptr;
  const int64_t slice_at_ns = latest->burst->slice_at_ns;
  const bool goes_on = latest->IsLong() && slice_at_ns >= latest_slice_at_ns_ && position_ns_ < slice_at_ns + slice_ns_;
  Context* running = certain ? certain : goes_on ? latest : next;
  if (running != latest || !(certain || goes_on)) running->burst->slice_at_ns = position_ns_;
  latest_slice_at_ns_ = running->burst->slice_at_ns;
  if (certain) return nullptr;
  until_ns = std::min(until_ns, latest_slice_at_ns_ + slice_ns_);
  return running;
}

void Sweep::Charge(std::vector<Context>& contexts, std::vector<Job>& jobs, const Context* running, int64_t until_ns) {
  const double length_ns = until_ns - position_ns_;
  double all_certain = 0;
  int contenders = 0, long_ones = 0;
  for (const Context& context : contexts) {
    all_certain += context.certain();
    contenders += context.Contends();
    long_ones += context.IsLong();
  }
  const double rest = std::max(0.0, 1 - all_certain);
  double all_used = 0;
  for (Job& job : jobs) job.used = job.occupied = job.wanted = 0;
  for (Context& context : contexts) {
    double part = context.certain() / std::max(1.0, all_certain);
    if (context.IsLong()) part += running ? rest * (&context == running) : rest / long_ones;
    const bool only_spins = context.HasOpen(SpanKind::kSpinning) && !context.HasOpen(SpanKind::kLongKernel);
    jobs[context.job].used += only_spins ? context.certain() : part;
    jobs[context.job].wanted +=
        context.HasOpen(SpanKind::kLongKernel) || context.HasOpen(SpanKind::kWaiting) ? 1 : context.certain();
    jobs[context.job].occupied += part;
    all_used += part;

    Burst& burst = *context.burst;
    if (!context.IsRunning() && context.Contends() && jobs[context.job].held_spans == 0) burst.waited_ns += length_ns;
    if (!context.IsRunning() || context.draws_frames) continue;
    burst.end_ns = until_ns;
    burst.owed_ns += ((context.IsLong() ? 1 : context.certain()) / contenders - part) * length_ns;
  }
  if (all_used == 0 && length_ns > kBurstGapNs) unclear_at_ns_ = until_ns;
  for (const Job& job : jobs) {
    // A wait on an otherwise idle GPU is the job's own affair, such as launch latency, unless we held it.
    const double kept_waiting = job.held_spans > 0 ? 1 : all_used - job.occupied;
    job.usage->used_ns += job.used * length_ns;
    job.usage->waited_ns +=
        std::clamp(std::min(job.wanted, 1.0) - job.used, 0.0, std::max(0.0, kept_waiting)) * length_ns;
  }
}

// Round robin gives every context with work an equal part. If one has been charged less than that, the model's time
// slice is wrong, and the difference is moved to it from the others' charges.
void Sweep::MakeUpShortfall(Context& context, std::vector<Context>& contexts, std::vector<Job>& jobs) {
  const double owed_ns = context.burst->owed_ns;
  const bool has_ended = context.burst->HasEnded(position_ns_);
  if (owed_ns <= (has_ended ? 0 : slice_ns_)) return;
  const auto pays = [&](const Context& other) { return &other != &context && other.IsRunning(); };
  const int payers = std::count_if(contexts.begin(), contexts.end(), pays);
  const auto charge = [&](const Context& each, double ns) {
    each.burst->owed_ns -= ns;
    if (each.HasOpen(SpanKind::kSpinning)) return;
    jobs[each.job].usage->used_ns += ns;
    jobs[each.job].usage->waited_ns -= ns;
  };
  for (const Context& other : contexts) {
    if (pays(other)) charge(other, -owed_ns / payers);
  }
  if (payers > 0) charge(context, owed_ns);
  if (has_ended) context.burst->owed_ns = 0;
}

}  // namespace fairwarp
