#include "hooks/cuda/hook.h"

#include <signal.h>

#include <cstring>
#include <thread>

namespace fairwarp {
namespace {

constexpr int64_t kContendedPeriodNs = 4 * kMillisecond;
constexpr int64_t kLonePeriodNs = 10 * kMillisecond;
constexpr int64_t kIdlePeriodNs = 20 * kMillisecond;
constexpr int64_t kHousekeepingPeriodNs = 250 * kMillisecond;
// The longest that the program waits for the collector, as it starts or exits.
constexpr int64_t kPatienceNs = kSecond;

thread_local bool is_collector = false;

}  // namespace

Hook::Hook(Link& link, const Cupti& cupti, const Driver& driver)
    : link_(link),
      cupti_(cupti),
      driver_(driver),
      memory_(link, driver),
      spin_clock_(link.totals().spin_ns),
      timeline_(predictions_, [&link](const Span& span) { link.ReportSpan(span); }) {
  gpus_.fill(kNoGpu);
}

void Hook::StartCollector() {
  // The program's signals must not be delivered to our thread.
  struct BlockSignals {
    sigset_t all, before;
    BlockSignals() { sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &before); }
    ~BlockSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } blocked;
  std::thread([this] {
    try {
      RunCollector();
    } catch (const std::exception& error) {
      StandDown(Meter::kHookFault, error.what());
    }
  }).detach();
}

void Hook::StandDown(Meter reason, std::string_view detail) {
  if (!stood_down_.exchange(true)) link_.SetMeter(reason, detail);
}

// Devices can only be asked for once cuInit has returned, which the first call of interest shows.
int Hook::GpuOfDevice(int device) {
  if (!Load(devices_found_) && !gave_up_on_devices_ && !is_collector) {
    Store(devices_wanted_, 1);
    FutexWakeAll(&devices_wanted_);
    for (const int64_t until_ns = NowNs() + kPatienceNs; !Load(devices_found_) && NowNs() < until_ns;) {
      FutexWait(devices_found_, 0, kIdlePeriodNs);
    }
    gave_up_on_devices_ = true;
  }
  return Load(devices_found_) && device >= 0 && device < kMostDevices ? gpus_[device] : kNoGpu;
}

int Hook::GpuOfContext(const CUpti_CallbackData& call) {
  thread_local struct {
    CUcontext context = nullptr;
    uint32_t uid = 0;
    int gpu = kNoGpu;
  } last;
  if (call.context == last.context && call.contextUid == last.uid) return last.gpu;
  uint32_t device = 0;
  if (!call.context || cupti_.get_device_id(call.context, &device) != CUPTI_SUCCESS) return kNoGpu;
  const int gpu = GpuOfDevice(device);
  if (!Load(devices_found_)) return kNoGpu;
  if (gpu == kNoGpu) used_unknown_gpu_ = true;
  last = {call.context, call.contextUid, gpu};
  return gpu;
}

int64_t Hook::Admit(int gpu) {
  if (metered_.load(std::memory_order_relaxed)) {
    WaitForRoom(gpu);
    link_.WaitForTurn(gpu);
  }
  return NowNs();
}

void Hook::WaitForRoom(int gpu) {
  int64_t now_ns = NowNs();
  const auto excess_ns = [&](int divisor) {
    const int64_t limit_ns = link_.IsContended(gpu, now_ns) ? kContendedRunAheadNs : kLoneRunAheadNs;
    return run_ahead_[gpu].ExcessNs(limit_ns / divisor, now_ns);
  };
  const auto applies = [&] { return metered_ && !IsStoodDown() && !link_.IsAbandoned(now_ns); };
  if (excess_ns(1) <= 0 || !applies()) return;
  ++threads_waiting_for_room_;
  // Down to half, so that short kernels do not cost a sleep each.
  for (int64_t wait_ns; (wait_ns = excess_ns(2)) > 0 && applies(); now_ns = NowNs()) {
    FutexWait(collections_, Load(collections_), std::min(wait_ns, kIdlePeriodNs));
  }
  --threads_waiting_for_room_;
}

void Hook::Submit(Call call) {
  if (call.kind == Call::kLaunch) {
    call.predicted_ns = predictions_.Predict(call.cost_key);
    run_ahead_[call.gpu].Add(call.entered_ns, call.predicted_ns);
    ProcessGpu& state = link_.slot().gpus[call.gpu];
    if (Load(state.pending_since_ns) == 0 && metered_.load(std::memory_order_relaxed)) {
      Store(link_.slot().updated_at_ns, call.entered_ns);
      Store(state.pending_since_ns, call.entered_ns);
    }
  }
  // When the queue is full the launch is still charged, by its record.
  calls_.Push(call);
}

void Hook::CountCaptures(int change) {
  for (int open = open_captures_; !open_captures_.compare_exchange_weak(open, std::max(0, open + change));) {
  }
}

void Hook::RunCollector() {
  is_collector = true;
  pthread_setname_np(pthread_self(), "fairwarp");
  while (!Load(devices_wanted_)) FutexWait(devices_wanted_, 0, 3600 * kSecond);
  for (int64_t period_ns = 0;; SleepNs(period_ns)) {
    const std::lock_guard<std::timed_mutex> lock(collecting_);
    if (finished_ || IsStoodDown()) return;
    if (!Load(devices_found_)) FindDevices();
    // Freeing memory during a capture would invalidate it.
    if (!IsCapturing()) memory_.FreeRefused();
    period_ns = Collect(false);
  }
}

// By UUID, because a job may change CUDA_VISIBLE_DEVICES and so renumber its devices.
void Hook::FindDevices() {
  int count = 0;
  if (driver_.count_devices(&count) != CUDA_SUCCESS) return;
  for (int device = 0; device < std::min(count, kMostDevices); ++device) {
    CUuuid uuid{};
    GpuUuid bytes{};
    if (driver_.get_uuid(&uuid, device) != CUDA_SUCCESS) continue;
    std::memcpy(&bytes, &uuid, sizeof bytes);
    gpus_[device] = link_.FindGpu(bytes.bytes);
  }
  memory_.TestDriver();
  Store(devices_found_, 1);
  FutexWakeAll(&devices_found_);
}

// Returns how long to wait before the next collection.
int64_t Hook::Collect(bool ending) {
  const bool housekeeping = ending || NowNs() >= housekeeping_at_ns_;
  const auto take_calls = [&] { calls_.Drain([&](const Call& call) { timeline_.Add(call); }); };
  take_calls();
  if (housekeeping || !timeline_.IsEmpty() || IsCapturing())
    cupti_.flush(ending ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
  Records::Batch batch = records_.TakeBatch();
  take_calls();

  const int64_t now_ns = NowNs();
  for (Execution& execution : batch.executions) {
    execution.gpu = execution.gpu >= 0 && execution.gpu < kMostDevices ? gpus_[execution.gpu] : kNoGpu;
    if (execution.gpu != kNoGpu) timeline_.Add(execution, now_ns);
  }
  const Timeline::Backlogs backlogs = timeline_.Advance(now_ns, ending);
  PublishMeter();
  Publish(backlogs, now_ns);
  Add(link_.totals().kernel_count, batch.kernel_count);
  Add(link_.totals().kernel_ns, batch.kernel_ns);
  Add(link_.totals().copied_bytes, batch.copied_bytes);
  spin_clock_.CountSoFar();
  if (housekeeping) {
    for (const KernelTotal& kernel : records_.TakeKernels()) AddToKernelTable(link_.channel().kernels, kernel);
    housekeeping_at_ns_ = now_ns + kHousekeepingPeriodNs;
  }

  bool contended = false;
  for (int gpu = 0; gpu < kMaxGpus; ++gpu) contended |= link_.IsContended(gpu, now_ns);
  const int64_t period_ns = contended ? kContendedPeriodNs : kLonePeriodNs;
  records_.SizeBuffers(period_ns / 2, timeline_.typical_span_ns());
  return timeline_.IsEmpty() && batch.executions.empty() && !contended ? kIdlePeriodNs : period_ns;
}

void Hook::Publish(const Timeline::Backlogs& backlogs, int64_t now_ns) {
  for (int gpu = 0; gpu < kMaxGpus; ++gpu) {
    const Backlog backlog = metered_ ? backlogs[gpu] : Backlog();
    Store(link_.slot().gpus[gpu].pending_ns, backlog.pending_ns);
    Store(link_.slot().gpus[gpu].pending_since_ns, backlog.since_ns);
    run_ahead_[gpu].Correct(backlog.drains_at_ns);
  }
  Store(link_.slot().updated_at_ns, now_ns);
  Add(collections_, 1);
  if (threads_waiting_for_room_ > 0) FutexWakeAll(&collections_);
}

void Hook::PublishMeter() {
  const char* unknown_launch = unknown_launch_;
  Meter meter = timeline_.meter();
  metered_ = !IsUnmetered(meter);
  if (unknown_launch) meter = std::max(meter, Meter::kUnknownLaunchCall);
  if (used_unknown_gpu_) meter = Meter::kUnknownGpu;
  if (meter == published_meter_ || IsStoodDown()) return;
  link_.SetMeter(meter, meter == Meter::kUnknownLaunchCall ? unknown_launch : "");
  published_meter_ = meter;
}

void Hook::Finish() {
  const std::unique_lock<std::timed_mutex> lock(
      collecting_, std::chrono::system_clock::now() + std::chrono::nanoseconds(kPatienceNs));
  if (!lock) return;
  finished_ = true;
  if (Load(devices_found_) && !IsStoodDown()) Collect(true);
  stood_down_ = true;
}

}  // namespace fairwarp
