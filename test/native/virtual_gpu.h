// The hook's bookkeeper and the daemon's arbiter, joined to the double's GPUs on a virtual clock.
#pragma once

#include <list>
#include <memory>
#include <random>

#include "../gpu-double/lengths.h"
#include "../gpu-double/scheduler.h"
#include "addon/arbiter/machine_arbiter.h"
#include "hooks/cuda/bookkeeper.h"

namespace fairwarp::test {

using gpu_double::Lengths;

// Each process repeats a unit: it launches `kernels` and perhaps a collective, waits for them and pauses.
struct Workload {
  int64_t kernel_ns;
  int kernels = 1;
  int processes = 1;  // On each of the job's GPUs.
  int64_t pause_ns = 0;
  Lengths lengths = Lengths::kEven;
  int sync_every = 1;  // Units; 0 for never.
  int64_t collective_ns = 0;
  bool pipeline = false;     // Each rank exchanges with the one before it and the one after, and not with all.
  int64_t straggler_ns = 0;  // A further pause on the job's first GPU.
  double lost_fraction = 0;
  double untimed_fraction = 0;
  int64_t late_ns = 0;
  double tracing_cost = 0;
};

class VirtualGpu {
 public:
  explicit VirtualGpu(int64_t slice_ns = kTimeSliceNs, int gpus = 1)
      : arbiter_(gpus), gpus_(gpus, slice_ns, 20 * kMicrosecond) {}

  int Add(const Workload& workload, GpuShare share, int first_gpu = 0, int gpus = 1) {
    Job& job = jobs_.emplace_back(Job{workload, static_cast<int>(jobs_.size()), first_gpu, gpus});
    for (int index = 0; index < workload.processes * gpus; ++index) {
      const int gpu = first_gpu + index % gpus;
      gpus_[gpu].Join(processes_.emplace_back(*this, job, index, gpu).context);
      arbiter_.SetShare(job.id, gpu, share);
    }
    return job.id;
  }

  // What follows is of the last run.
  void Run(int64_t duration_ns) {
    duration_ns_ = duration_ns;
    for (Process& process : processes_) process.StartMeasuring();
    for (const int64_t until_ns = now_ns_ + duration_ns; now_ns_ < until_ns; now_ns_ += kTickNs) {
      for (Process& process : processes_) process.Work();
      gpus_.Advance(now_ns_);
      for (Process& process : processes_) process.Collect();
      if (now_ns_ % (5 * kMillisecond) == 0) Arbitrate();
    }
  }

  // Useful time by the double's ledger.
  double TrueFraction(int job, int gpu = 0) const {
    return Sum(job, gpu, [](const Process& each) { return each.context.busy_ns - each.before.busy_ns; }) / duration_ns_;
  }
  double BusyFraction(int gpu = 0) const {
    double busy = 0;
    for (const Job& job : jobs_) busy += TrueFraction(job.id, gpu);
    return busy;
  }
  double ChargedFraction(int job, int gpu = 0) const {
    return (arbiter_.UsageOf(job, gpu).used_ns - First(job, gpu).before.usage.used_ns) / duration_ns_;
  }
  double WaitedFraction(int job, int gpu = 0) const {
    return (arbiter_.UsageOf(job, gpu).waited_ns - First(job, gpu).before.usage.waited_ns) / duration_ns_;
  }
  // The fraction of the GPU that the job's finished kernels would have taken untraced.
  double WorkFraction(int job) const {
    const auto work_ns = [](const Process& each) { return each.work_ns - each.before.work_ns; };
    return Sum(job, 0, work_ns) / duration_ns_;
  }
  double FlushesPerSecond(int job) const {
    return Sum(job, 0, [](const Process& each) { return each.flushes; }) * kSecond / duration_ns_;
  }
  double QueuedSeconds(int job) const {
    const auto queued_ns = [](const Process& each) {
      return (each.context.submitted - each.context.scheduled) * each.workload.kernel_ns;
    };
    return Sum(job, 0, queued_ns) / kSecond;
  }
  double LongestStallSeconds() const {
    int64_t stall_ns = 0;
    for (const Process& process : processes_)
      stall_ns = std::max({stall_ns, process.context.longest_stall_ns, now_ns_ - process.context.useful_until_ns});
    return static_cast<double>(stall_ns) / kSecond;
  }
  Meter FirstMeter() const { return processes_.front().books.timeline().meter(); }

 private:
  static constexpr int64_t kTickNs = 100 * kMicrosecond;

  struct Job {
    Workload workload;
    int id, first_gpu, gpus;
    JobOrders orders{};
    Collectives collectives{};
  };

  struct Process {
    Process(VirtualGpu& machine, Job& job, int index, int gpu)
        : machine(machine),
          job(job),
          workload(job.workload),
          index(index),
          gpu(gpu),
          collect_at_ns(machine.now_ns_ + machine.random_() % (4 * kMillisecond)),
          books(slot, [this](const Span& span) { spans.push_back(span); }) {
      context.gpu = gpu;
      const int rank = gpu - job.first_gpu, first_communicator = 1 + job.id * kMaxGpus;
      if (workload.collective_ns == 0) return;
      if (!workload.pipeline) exchanges.push_back({0, workload.collective_ns, first_communicator, job.gpus});
      for (const int link : {rank - 1, rank}) {
        if (workload.pipeline && link >= 0 && link < job.gpus - 1)
          exchanges.push_back({0, workload.collective_ns, first_communicator + link, 2});
      }
    }

    void StartMeasuring() {
      before = {context.busy_ns, work_ns, machine.arbiter_.UsageOf(job.id, gpu)};
      context.longest_stall_ns = flushes = 0;
    }

    const gpu_double::Operation& OperationAt(uint64_t position) const {
      return context.queue[position % gpu_double::kQueueDepth];
    }
    bool HasEnded(uint64_t position) const {
      return position < context.scheduled && OperationAt(position).end_ns <= machine.now_ns_;
    }

    void Work() {
      const int64_t now_ns = machine.now_ns_;
      for (; HasEnded(ended); ++ended) End(OperationAt(ended));
      const int unit_length = workload.kernels + exchanges.size();
      while (now_ns >= resume_at_ns) {
        if (launched < unit_length) {
          if (!Admit()) return;
          const int exchange = launched++ - workload.kernels;
          Launch(exchange >= 0 ? exchanges[exchange]
                               : gpu_double::Task{LengthNs(workload.lengths, workload.kernel_ns, context.submitted,
                                                           machine.random_)});
          continue;
        }
        syncing = workload.sync_every > 0 && (units + 1) % workload.sync_every == 0;
        if (syncing && ended < context.submitted) return;
        if (std::exchange(syncing, false)) Submit({Call::kStreamSync, kNoGpu, 0, 1, 0, 0, 0, launched_at_ns, now_ns});
        launched = 0;
        ++units;
        resume_at_ns = now_ns + workload.pause_ns * std::uniform_real_distribution(0.5, 1.5)(machine.random_) +
                       (gpu == job.first_gpu ? workload.straggler_ns : 0);
      }
    }

    // As Hook::Admit, but it returns false where that would wait.
    bool Admit() {
      const int64_t limit_ns = job.orders.contended_gpus >> gpu & 1 ? kContendedRunAheadNs : kLoneRunAheadNs;
      waits_for_room =
          books.ExcessNs(gpu, waits_for_room ? RefillLevelNs(limit_ns) : limit_ns, machine.now_ns_) > 0 && tracing;
      if (!std::exchange(waits_for_sampler, books.sampler().MustWait()) && waits_for_sampler) collect_at_ns = 0;
      if (waits_for_room || waits_for_sampler) return false;
      const bool owes_collective = job.collectives.launched[gpu] < job.collectives.allowed[gpu];
      slot.gpus[gpu].held_threads = (job.orders.held_gpus >> gpu & 1) && !owes_collective;
      return !slot.gpus[gpu].held_threads && context.submitted - ended < gpu_double::kQueueDepth;
    }

    void Launch(gpu_double::Task task) {
      const int64_t now_ns = launched_at_ns = machine.now_ns_;
      const bool collective = task.ranks > 0;
      job.collectives.launched[gpu] += collective;
      Submit({tracing ? Call::kLaunch : Call::kUntracedLaunch, gpu, static_cast<uint32_t>(context.submitted), 1, 0,
              1u + collective, 0, now_ns, now_ns, collective ? Call::kCollective : Call::kAlone});
      unended.push_back({task.compute_ns, tracing});
      task.compute_ns = std::max<int64_t>(kMicrosecond, task.compute_ns * (1 + tracing * workload.tracing_cost));
      context.queue[context.submitted++ % gpu_double::kQueueDepth] = {now_ns, task};
    }

    void Submit(Call call) {
      books.Submit(call);
      books.Add(call);
    }

    void End(const gpu_double::Operation& operation) {
      const auto [compute_ns, traced] = unended.front();
      unended.pop_front();
      work_ns += compute_ns;
      if (!traced || std::bernoulli_distribution(workload.lost_fraction)(machine.random_)) return;
      const bool timed = !std::bernoulli_distribution(workload.untimed_fraction)(machine.random_);
      records.push_back({operation.end_ns + workload.late_ns,
                         {gpu, static_cast<uint32_t>(ended), timed * operation.start_ns, timed * operation.end_ns}});
    }

    void Collect() {
      const int64_t now_ns = machine.now_ns_;
      if (now_ns < collect_at_ns) return;
      const bool trace_all = job.orders.traced_gpus != 0;
      collect_at_ns = now_ns + (trace_all ? 4 : 10) * kMillisecond + machine.random_() % (200 * kMicrosecond);
      if (books.TakeFlush(tracing, now_ns)) {
        ++flushes;
        for (; !records.empty() && records.front().first <= now_ns; records.pop_front())
          books.Add(records.front().second, now_ns);
      }
      books.Advance(now_ns, syncing);
      tracing = books.ChooseTracing(trace_all, waits_for_sampler, now_ns);
      books.sampler().Release();
    }

    VirtualGpu& machine;
    Job& job;
    const Workload workload;
    const int index, gpu;
    int64_t collect_at_ns;
    gpu_double::SharedContext context{};
    ProcessSlot slot{};
    Bookkeeper books;
    std::vector<gpu_double::Task> exchanges;
    std::vector<Span> spans;
    std::deque<std::pair<int64_t, bool>> unended;       // Each launch's untraced length, and whether it is traced.
    std::deque<std::pair<int64_t, Execution>> records;  // With the time at which each arrives.
    uint64_t ended = 0;
    int launched = 0;
    int64_t units = 0, work_ns = 0, flushes = 0, launched_at_ns = 0, resume_at_ns = 0;
    bool tracing = true, syncing = false, waits_for_room = false, waits_for_sampler = false;
    struct {
      int64_t busy_ns, work_ns;
      GpuUsage usage;
    } before{};
  };

  void Arbitrate() {
    for (const Job& job : jobs_) {
      if (job.workload.collective_ns > 0) arbiter_.CountCollectives(job.id, job.collectives.launched, now_ns_);
    }
    for (Process& process : processes_) {
      arbiter_.Observe(process.job.id, process.index, process.slot, now_ns_);
      for (const Span& span : std::exchange(process.spans, {})) arbiter_.AddSpan(process.job.id, process.index, span);
    }
    arbiter_.Advance(now_ns_);
    for (Job& job : jobs_) {
      job.orders = arbiter_.OrdersFor(job.id);
      if (job.orders.allowed_collectives) job.collectives.allowed = *job.orders.allowed_collectives;
    }
  }

  const Process& First(int job, int gpu) const {
    return *std::find_if(processes_.begin(), processes_.end(),
                         [&](const Process& each) { return each.job.id == job && each.gpu == gpu; });
  }

  template <typename Amount>
  double Sum(int job, int gpu, Amount amount) const {
    double sum = 0;
    for (const Process& each : processes_) sum += each.job.id == job && each.gpu == gpu ? amount(each) : 0;
    return sum;
  }

  MachineArbiter arbiter_;
  gpu_double::Gpus gpus_;
  std::minstd_rand random_;
  std::list<Job> jobs_;
  std::list<Process> processes_;
  int64_t now_ns_ = 100 * kSecond;
  int64_t duration_ns_ = 0;
};

}  // namespace fairwarp::test
