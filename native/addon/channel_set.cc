#include "addon/channel_set.h"

#include <algorithm>
#include <tuple>

#include "channel/shared_memory.h"

namespace fairwarp {
namespace {

// A quarter of the work that a job may queue, so that it is held before its queue has turned over.
constexpr int64_t kContendedStepNs = 5 * kMillisecond;
// Every job is looked at within kSettleDelayNs, or its spans would come too late.
constexpr int64_t kUncontendedStepNs = 25 * kMillisecond;

// Controls whose deadline has long passed. A deadline of 0 would mean that the daemon has yet to notice the job.
constexpr Control kLifted = {0, 0, 1, 0, 0};

}  // namespace

ChannelSet::~ChannelSet() {
  {
    const std::lock_guard<std::mutex> lock(mutex_);
    closing_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
  for (auto& [id, job] : jobs_) job.file->WriteControl(kLifted);
}

int ChannelSet::Add(std::unique_ptr<ChannelFile> file) {
  const std::lock_guard<std::mutex> lock(mutex_);
  jobs_[next_id_].file = std::move(file);
  return next_id_++;
}

JobReading ChannelSet::Read(int id) {
  const std::lock_guard<std::mutex> lock(mutex_);
  return ReadLocked(id, jobs_.at(id));
}

JobReading ChannelSet::ReadLocked(int id, Job& job) {
  JobReading reading = {job.file->ReadSummary(), {}, {}};
  if (!job.watched && reading.summary.totals.slots_used > 0 && arbiter_.gpu_count() > 0)
    Watch(id, job, reading.summary);
  if (!job.watched) return reading;

  reading.takes_long_turns = arbiter_.TakesLongTurns(id);
  const bool estimated = reading.summary.totals.untraced_count > 0 && job.file->control().traced_gpus == 0;
  SavedUsage saved{};
  for (int gpu = 0; gpu < arbiter_.gpu_count(); ++gpu) {
    const GpuUsage before = job.unwatched_usage[gpu], since = arbiter_.UsageOf(id, gpu);
    const double used_ns = job.corrections[gpu].Apply(since.used_ns, estimated, NowNs());
    reading.usage.push_back({before.used_ns + used_ns, before.waited_ns + since.waited_ns});
    saved.used_ns[gpu] = reading.usage[gpu].used_ns;
    saved.waited_ns[gpu] = reading.usage[gpu].waited_ns;
    saved.busy_ns[gpu] = reading.summary.totals.busy_ns[gpu];
  }
  job.file->WriteSaved(saved);
  for (const ProcessSlot& slot : job.file->ReadSlots(reading.summary)) {
    reading.processes.push_back({slot, job.file->IsAlive(reading.processes.size())});
  }
  return reading;
}

// What the job did before now, or while no daemon ran, is charged from the hooks' own count.
void ChannelSet::Watch(int id, Job& job, const Summary& summary) {
  const int64_t now_ns = NowNs();
  const auto possible = [&](double ns) { return std::clamp<double>(ns, 0, now_ns); };
  for (int gpu = 0; gpu < kMaxGpus; ++gpu) {
    const double unseen_ns = possible(summary.totals.busy_ns[gpu]) - possible(summary.saved.busy_ns[gpu]);
    job.unwatched_usage[gpu] = {possible(summary.saved.used_ns[gpu] + possible(unseen_ns)),
                                possible(summary.saved.waited_ns[gpu])};
  }
  int index = 0;
  for (const ProcessSlot& slot : job.file->ReadSlots(summary)) job.file->SkipSpans(index++, slot.spans_written);
  job.watched = true;
  watched_.push_back(id);
  if (!thread_.joinable()) thread_ = std::thread([this] { Run(); });
  wake_.notify_one();
}

std::vector<KernelRow> ChannelSet::ReadKernels(int id) {
  const std::lock_guard<std::mutex> lock(mutex_);
  const Job& job = jobs_.at(id);
  return job.watched ? job.file->ReadKernels() : std::vector<KernelRow>();
}

void ChannelSet::SetControls(int id, const JobControls& controls) {
  const std::lock_guard<std::mutex> lock(mutex_);
  Job& job = jobs_.at(id);
  for (int gpu = 0; job.watched && gpu < arbiter_.gpu_count(); ++gpu) arbiter_.SetShare(id, gpu, controls.shares[gpu]);
  Control control = job.file->control();
  const bool was_paced = control.sleep_ns > 0 || control.interval_ns > 0;
  if (!job.watched && !was_paced && controls.sleep_ns == 0 && controls.interval_ns == 0) return;
  control.valid_until_ns = NowNs() + kControlLifeNs;
  control.sleep_ns = controls.sleep_ns;
  control.interval_ns = controls.interval_ns;
  job.file->WriteControl(control);
}

void ChannelSet::Bar(int id, uint32_t gpus) {
  const std::lock_guard<std::mutex> lock(mutex_);
  ChannelFile& file = *jobs_.at(id).file;
  Control control = file.control();
  control.valid_until_ns = NowNs() + kControlLifeNs;
  control.barred_gpus = gpus;
  file.WriteControl(control);
}

void ChannelSet::OrderSwap(int id, SwapOrder order) {
  const std::lock_guard<std::mutex> lock(mutex_);
  ChannelFile& file = *jobs_.at(id).file;
  Control control = file.control();
  control.swap_order = order;
  file.WriteControl(control);
}

void ChannelSet::NoteLoad(int id, int gpu, double load) {
  const std::lock_guard<std::mutex> lock(mutex_);
  if (gpu < 0 || gpu >= arbiter_.gpu_count()) return;
  jobs_.at(id).corrections[gpu].NoteLoad(load, arbiter_.UsageOf(id, gpu).used_ns, NowNs());
}

JobReading ChannelSet::Remove(int id) {
  const std::lock_guard<std::mutex> lock(mutex_);
  Job& job = jobs_.at(id);
  if (job.watched) Step(true);
  JobReading reading = ReadLocked(id, job);
  if (job.file->control().valid_until_ns > 0) job.file->WriteControl(kLifted);
  arbiter_.Remove(id);
  watched_.erase(std::remove(watched_.begin(), watched_.end(), id), watched_.end());
  jobs_.erase(id);
  return reading;
}

void ChannelSet::Run() {
  pthread_setname_np(pthread_self(), "gpu-arbiter");
  std::unique_lock<std::mutex> lock(mutex_);
  for (int64_t all_jobs_at_ns = 0; !closing_;) {
    if (watched_.empty()) {
      wake_.wait(lock);
      continue;
    }
    const bool all_jobs = NowNs() >= all_jobs_at_ns;
    if (all_jobs) all_jobs_at_ns = NowNs() + kUncontendedStepNs - kMillisecond;
    Step(all_jobs);
    wake_.wait_for(lock, std::chrono::nanoseconds(arbiter_.HasContention() ? kContendedStepNs : kUncontendedStepNs));
  }
}

void ChannelSet::Step(bool all_jobs) {
  const int64_t now_ns = NowNs();
  for (const int id : watched_) {
    Job& job = jobs_.at(id);
    if (all_jobs || job.busy_at_ns > now_ns - kSecond) Collect(id, job, now_ns);
  }
  arbiter_.Advance(now_ns);
  for (const int id : watched_) Apply(id, jobs_.at(id), now_ns);
}

void ChannelSet::Collect(int id, Job& job, int64_t now_ns) {
  const Summary summary = job.file->ReadSummary();
  if (summary.totals.has_collectives) arbiter_.CountCollectives(id, job.file->ReadCollectives().launched, now_ns);
  const std::vector<ProcessSlot> slots = job.file->ReadSlots(summary);
  for (size_t process = 0; process < slots.size(); ++process) {
    const ProcessSlot& slot = slots[process];
    arbiter_.Observe(id, process, slot, now_ns);
    job.file->ReadSpans(process, slot.spans_written, now_ns, [&](const Span& span) {
      arbiter_.AddSpan(id, process, span);
      job.busy_at_ns = now_ns;
    });
    for (const ProcessGpu& state : slot.gpus) {
      if (state.pending_since_ns > 0 || state.held_threads > 0) job.busy_at_ns = now_ns;
    }
  }
}

void ChannelSet::Apply(int id, Job& job, int64_t now_ns) {
  Control control = job.file->control();
  // Debts must not grow while the control loop is hung and the job runs free.
  for (int gpu = 0; now_ns >= control.valid_until_ns && gpu < arbiter_.gpu_count(); ++gpu)
    arbiter_.SetShare(id, gpu, {});
  const JobOrders orders = arbiter_.OrdersFor(id);
  if (orders.allowed_collectives) job.file->WriteAllowedCollectives(*orders.allowed_collectives);
  auto written = std::tie(control.held_gpus, control.contended_gpus, control.traced_gpus);
  const auto wanted = std::tie(orders.held_gpus, orders.contended_gpus, orders.traced_gpus);
  if (written == wanted) return;
  written = wanted;
  job.file->WriteControl(control);
}

}  // namespace fairwarp
