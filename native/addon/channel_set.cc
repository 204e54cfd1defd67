#include "addon/channel_set.h"

#include <algorithm>

#include "channel/shared_memory.h"

namespace fairwarp {
namespace {

constexpr int64_t kContendedStepNs = 5 * kMillisecond;
// Every job is looked at within kSettleDelayNs, or its spans would come too late.
constexpr int64_t kCalmStepNs = 25 * kMillisecond;

// Long since lapsed. A deadline of 0 would mean that the daemon has yet to notice the job.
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
  if (!job.watched && reading.summary.totals.slots_used > 0 && !arbiters_.empty()) Watch(id, job, reading.summary);
  if (!job.watched) return reading;

  SavedUsage saved{};
  for (size_t gpu = 0; gpu < arbiters_.size(); ++gpu) {
    const GpuUsage before = job.unwatched_usage[gpu], since = arbiters_[gpu].UsageOf(id);
    reading.usage.push_back({before.used_ns + since.used_ns, before.waited_ns + since.waited_ns});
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
  for (size_t gpu = 0; job.watched && gpu < arbiters_.size(); ++gpu) arbiters_[gpu].SetShare(id, controls.shares[gpu]);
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

JobReading ChannelSet::Remove(int id) {
  const std::lock_guard<std::mutex> lock(mutex_);
  Job& job = jobs_.at(id);
  if (job.watched) Step(true);
  JobReading reading = ReadLocked(id, job);
  if (job.file->control().valid_until_ns > 0) job.file->WriteControl(kLifted);
  for (Arbiter& arbiter : arbiters_) arbiter.Remove(id);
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
    if (all_jobs) all_jobs_at_ns = NowNs() + kCalmStepNs - kMillisecond;
    Step(all_jobs);
    const bool contended = std::any_of(arbiters_.begin(), arbiters_.end(), std::mem_fn(&Arbiter::HasContention));
    wake_.wait_for(lock, std::chrono::nanoseconds(contended ? kContendedStepNs : kCalmStepNs));
  }
}

void ChannelSet::Step(bool all_jobs) {
  const int64_t now_ns = NowNs();
  for (const int id : watched_) {
    Job& job = jobs_.at(id);
    if (all_jobs || job.busy_at_ns > now_ns - kSecond) Collect(id, job, now_ns);
  }
  for (Arbiter& arbiter : arbiters_) arbiter.Advance(now_ns);
  for (const int id : watched_) Apply(id, jobs_.at(id), now_ns);
}

void ChannelSet::Collect(int id, Job& job, int64_t now_ns) {
  const std::vector<ProcessSlot> slots = job.file->ReadSlots(job.file->ReadSummary());
  for (size_t process = 0; process < slots.size(); ++process) {
    const ProcessSlot& slot = slots[process];
    job.file->ReadSpans(process, slot.spans_written, now_ns, [&](const Span& span) {
      if (static_cast<size_t>(span.gpu) < arbiters_.size()) arbiters_[span.gpu].AddSpan(id, process, span);
      job.busy_at_ns = now_ns;
    });
    for (size_t gpu = 0; gpu < arbiters_.size(); ++gpu) {
      const ProcessGpu& state = slot.gpus[gpu];
      arbiters_[gpu].Observe(id, process, state, slot.updated_at_ns, now_ns);
      if (state.pending_since_ns > 0 || state.held_threads > 0) job.busy_at_ns = now_ns;
    }
  }
}

void ChannelSet::Apply(int id, Job& job, int64_t now_ns) {
  const Control& before = job.file->control();
  Control control = before;
  control.held_gpus = control.contended_gpus = 0;
  for (size_t gpu = 0; gpu < arbiters_.size(); ++gpu) {
    // Debts must not grow while the control loop is hung and the job runs free.
    if (now_ns >= control.valid_until_ns) arbiters_[gpu].SetShare(id, {});
    control.held_gpus |= arbiters_[gpu].IsHeld(id) << gpu;
    control.contended_gpus |= arbiters_[gpu].IsContended(id) << gpu;
  }
  if (control.held_gpus != before.held_gpus || control.contended_gpus != before.contended_gpus) {
    job.file->WriteControl(control);
  }
}

}  // namespace fairwarp
