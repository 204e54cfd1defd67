#include "addon/channel_sweep.h"

#include <algorithm>
#include <array>

namespace fairwarp {
namespace {

constexpr int kClaims = static_cast<int>(Claim::kShared) + 1;

struct Job {
  GpuUsage* usage;
  int held_spans = 0;
  double wanted = 0;
  double used = 0;
};

// The spans of one process that are open at the sweep's position. Its streams overlap, and count once.
struct Context {
  size_t job;
  double own_sum = 0;
  std::array<int, kClaims> open{};

  double own() const { return std::clamp(own_sum, 0.0, 1.0); }
  bool Claims(Claim claim) const { return open[static_cast<int>(claim)] > 0; }
  bool IsLong() const { return Claims(Claim::kShared) || Claims(Claim::kQueued); }
  bool HasWork() const { return IsLong() || Claims(Claim::kLeftover) || Claims(Claim::kWaiting); }
};

struct Edge {
  int64_t at_ns;
  int step;
  size_t context;
  const JobSpan* source;
};

void ShareOut(const std::vector<Context>& contexts, std::vector<Job>& jobs, double length_ns) {
  double owned = 0;
  int running = 0, long_ones = 0, leftovers = 0;
  for (const Context& context : contexts) {
    owned += context.own();
    running += context.Claims(Claim::kShared);
    long_ones += context.IsLong();
    leftovers += context.Claims(Claim::kLeftover);
  }
  const double rest = std::max(0.0, 1 - owned);
  double all_used = 0;
  for (Job& job : jobs) job.used = job.wanted = 0;
  for (const Context& context : contexts) {
    double part = context.own() / std::max(1.0, owned);
    if (running > 0 && context.IsLong()) part += rest / long_ones;
    if (running == 0 && context.Claims(Claim::kLeftover)) part += rest / leftovers;
    jobs[context.job].used += part;
    jobs[context.job].wanted += context.HasWork() ? 1 : context.own();
    all_used += part;
  }
  for (const Job& job : jobs) {
    // A wait on an otherwise idle GPU is the job's own affair, such as launch latency, unless we held it.
    const double kept_waiting = job.held_spans > 0 ? 1 : all_used - job.used;
    job.usage->used_ns += job.used * length_ns;
    job.usage->waited_ns +=
        std::clamp(std::min(job.wanted, 1.0) - job.used, 0.0, std::max(0.0, kept_waiting)) * length_ns;
  }
}

}  // namespace

void Sweep(const std::vector<JobSpan>& spans, int64_t from_ns, int64_t to_ns, UsageByJob& usage) {
  std::map<int, size_t> job_indexes;
  std::map<std::pair<int, int>, size_t> context_indexes;
  std::vector<Job> jobs;
  std::vector<Context> contexts;
  std::vector<Edge> edges;
  for (const JobSpan& source : spans) {
    const int64_t start_ns = std::max(source.span.start_ns, from_ns);
    const int64_t end_ns = std::min(source.span.end_ns, to_ns);
    if (start_ns >= end_ns) continue;
    const auto [job, new_job] = job_indexes.try_emplace(source.job, jobs.size());
    if (new_job) jobs.push_back({&usage[source.job]});
    const auto [context, new_context] = context_indexes.try_emplace({source.job, source.process}, contexts.size());
    if (new_context) contexts.push_back({job->second});
    edges.push_back({start_ns, 1, context->second, &source});
    edges.push_back({end_ns, -1, context->second, &source});
  }
  std::sort(edges.begin(), edges.end(), [](const Edge& a, const Edge& b) { return a.at_ns < b.at_ns; });

  int64_t position_ns = from_ns;
  for (const Edge& edge : edges) {
    if (edge.at_ns > position_ns) ShareOut(contexts, jobs, edge.at_ns - position_ns);
    position_ns = edge.at_ns;
    const Span& span = edge.source->span;
    Context& context = contexts[edge.context];
    context.own_sum += edge.step * static_cast<double>(span.own_ns) / (span.end_ns - span.start_ns);
    context.open[static_cast<int>(span.claim)] += edge.step;
    if (edge.source->held) jobs[context.job].held_spans += edge.step;
  }
}

}  // namespace fairwarp
