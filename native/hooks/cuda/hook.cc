#include "hooks/cuda/hook.h"

#include <cstdlib>
#include <cstring>

#include "hooks/cuda/own_thread.h"

namespace fairwarp {
namespace {

// The daemon decides every 5 ms whom to hold, and should each time have news of whether the process has work.
constexpr int64_t kContendedPeriodNs = 4 * kMillisecond;
// Otherwise it is enough to empty the queue of calls before it fills, and to report before the daemon settles the time.
constexpr int64_t kLonePeriodNs = 20 * kMillisecond;
// The daemon reads the job's totals this often.
constexpr int64_t kHousekeepingPeriodNs = 250 * kMillisecond;
// The collector normally answers within milliseconds. After this long it may be stuck in CUPTI, and the program goes
// on.
constexpr int64_t kLongestCollectorWaitNs = kSecond;

thread_local bool is_collector = false;

bool IsTracingForced() {
  const char* value = std::getenv("FAIRWARP_TRACING");
  return value && std::string_view(value) == "always";
}

// `show` passes this on as a warning.
std::string_view MeteredDetail(const Cupti& cupti) { return cupti.MayFailAtSampleEnd() ? "13.0 Update 1" : ""; }

}  // namespace

Hook::Hook(Link& link, const Cupti& cupti, const Driver& driver, std::function<void(bool)> watch_every_call)
    : link_(link),
      cupti_(cupti),
      driver_(driver),
      memory_(link, driver),
      spin_clock_(link.totals().spin_ns),
      swap_(link, std::move(watch_every_call)),
      bookkeeper_(link.slot(), [&link](const Span& span) { link.ReportSpan(span); }),
      always_traces_(IsTracingForced()) {
  gpus_.fill(kNoGpu);
  if (cupti.MayFailAtSampleEnd()) bookkeeper_.sampler().SampleRarely();
  link.SetMeter(Meter::kMetered, MeteredDetail(cupti));
}

// A launch counts as traced only while the flag is set, so that is set last and cleared first.
CUptiResult Hook::SetTracing(bool on) {
  tracing_ = false;
  const auto switch_kind = on ? cupti_.enable_activity : cupti_.disable_activity;
  // One record for a whole graph, and not one for each node, which leaks memory in CUPTI 13.0. The plain kernel
  // kind is never used, since it would run kernels one at a time.
  const bool traces_graphs = !cupti_.MayCrashOnGraphs();
  if (on && traces_graphs) switch_kind(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  const CUptiResult result = switch_kind(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  if (!on && traces_graphs && result == CUPTI_SUCCESS) switch_kind(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  tracing_ = on == (result == CUPTI_SUCCESS);
  return result;
}

void Hook::StartCollector() {
  StartOwnThread([this] {
    try {
      RunCollector();
    } catch (const std::exception& error) {
      Disable(Meter::kHookFault, error.what());
    }
  });
}

void Hook::Disable(Meter reason, std::string_view detail) {
  if (!disabled_.exchange(true)) link_.SetMeter(reason, detail);
}

void Hook::WaitUntilResident() {
  if (!is_collector) swap_.WaitUntilResident();
}

// Devices can only be asked for once cuInit has returned, which the first call of interest shows.
int Hook::GpuOfDevice(int device) {
  if (!Load(devices_found_) && !gave_up_on_devices_ && !is_collector) {
    Store(devices_wanted_, 1);
    FutexWakeAll(&devices_wanted_);
    for (const int64_t until_ns = NowNs() + kLongestCollectorWaitNs; !Load(devices_found_) && NowNs() < until_ns;) {
      FutexWait(devices_found_, 0, kLonePeriodNs);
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

void Hook::Admit(int gpu) {
  if (bookkeeper_.sampler().MustWait()) WaitForSampler();
  if (!bookkeeper_.IsMetered()) return;
  if (IsTracing()) WaitForRoom(gpu);
  link_.WaitForTurn(gpu);
}

void Hook::WaitForSampler() {
  Add(threads_waiting_for_sampler_, 1);
  FutexWakeAll(&threads_waiting_for_sampler_);
  // A collector that has stopped collecting, perhaps inside CUPTI, must not stop the program.
  for (uint32_t seen; seen = Load(collections_), bookkeeper_.sampler().MustWait() && !IsDisabled();) {
    if (NowNs() > Load(collected_at_ns_) + kLongestCollectorWaitNs) break;
    FutexWait(collections_, seen, kLonePeriodNs);
  }
  Add(threads_waiting_for_sampler_, -1);
}

void Hook::WaitForRoom(int gpu) {
  int64_t now_ns = NowNs();
  const auto limit_ns = [&] { return link_.IsContended(gpu, now_ns) ? kContendedRunAheadNs : kLoneRunAheadNs; };
  const auto applies = [&] { return bookkeeper_.IsMetered() && !IsDisabled() && !link_.IsDaemonSilent(now_ns); };
  if (bookkeeper_.ExcessNs(gpu, limit_ns(), now_ns) <= 0 || !applies()) return;
  ++threads_waiting_for_room_;
  for (int64_t wait_ns; (wait_ns = bookkeeper_.ExcessNs(gpu, RefillLevelNs(limit_ns()), now_ns)) > 0 && applies();
       now_ns = NowNs()) {
    FutexWait(collections_, Load(collections_), std::min(wait_ns, kLonePeriodNs));
  }
  --threads_waiting_for_room_;
}

void Hook::Submit(Call call) {
  bookkeeper_.Submit(call);
  // When the queue is full a traced launch is still charged, by its record.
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
  uint32_t waiting_threads = 0;
  // A thread that begins to wait for the sampler cuts the sleep short.
  for (int64_t period_ns = 0;; FutexWait(threads_waiting_for_sampler_, waiting_threads, period_ns)) {
    std::unique_lock<std::timed_mutex> lock(collecting_);
    if (finished_ || IsDisabled()) return;
    if (!Load(devices_found_)) FindDevices();
    // Freeing memory during a capture would invalidate it.
    if (!IsCapturing()) memory_.FreeRefused();
    waiting_threads = Load(threads_waiting_for_sampler_);
    period_ns = Collect(false);
    SwapIfAsked(lock);
  }
}

// Nothing is collected while the memory is away, because CUPTI would call the locked driver.
void Hook::SwapIfAsked(std::unique_lock<std::timed_mutex>& collecting) {
  swap_.Offer();
  if (IsCapturing() || !swap_.Begin()) return;
  // The program may exit meanwhile, and its exit handlers may need the memory back.
  collecting.unlock();
  swap_.Run();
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
  Store(collected_at_ns_, NowNs());
  Store(devices_found_, 1);
  FutexWakeAll(&devices_found_);
}

// Returns how long to wait before the next collection.
int64_t Hook::Collect(bool ending) {
  const auto take_calls = [&] { calls_.Drain([&](const Call& call) { bookkeeper_.Add(call); }); };
  take_calls();
  // The daemon is not told of an unknown launch, and would settle its time before a late record came.
  if (ending || unknown_launch_ || bookkeeper_.TakeFlush(IsTracing(), NowNs()))
    cupti_.flush(ending ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
  Records::Batch batch = records_.TakeBatch();
  take_calls();

  const int64_t now_ns = NowNs();
  for (Execution& execution : batch.executions) {
    execution.gpu = execution.gpu >= 0 && execution.gpu < kMostDevices ? gpus_[execution.gpu] : kNoGpu;
    if (execution.gpu != kNoGpu) bookkeeper_.Add(execution, now_ns);
  }
  bookkeeper_.Advance(now_ns, spin_clock_.CountSoFar(), ending);
  PublishMeter();
  Add(link_.totals().kernel_count, batch.executions.size());
  Add(link_.totals().kernel_ns, batch.kernel_ns);
  if (ending || now_ns >= housekeeping_at_ns_) {
    PublishKernels();
    housekeeping_at_ns_ = now_ns + kHousekeepingPeriodNs;
  }

  const bool needed = link_.NeedsTracing(now_ns);
  if (!ending) FollowSampler(needed || always_traces_ || unknown_launch_, now_ns);
  Store(collected_at_ns_, now_ns);
  Add(collections_, 1);
  if (threads_waiting_for_room_ > 0 || Load(threads_waiting_for_sampler_) > 0) FutexWakeAll(&collections_);

  const int64_t period_ns = needed ? kContendedPeriodNs : kLonePeriodNs;
  records_.SizeBuffers(period_ns / 2, bookkeeper_.timeline().typical_span_ns());
  return period_ns;
}

void Hook::FollowSampler(bool trace_all, int64_t now_ns) {
  const bool wanted = bookkeeper_.ChooseTracing(trace_all, Load(threads_waiting_for_sampler_) > 0, now_ns);
  const CUptiResult result = wanted == IsTracing() ? CUPTI_SUCCESS : SetTracing(wanted);
  if (result != CUPTI_SUCCESS && wanted) Disable(Meter::kCuptiRefused, cupti_.Describe(result));
  always_traces_ |= result != CUPTI_SUCCESS;
  bookkeeper_.sampler().Release();
}

void Hook::PublishKernels() {
  for (const KernelTotal& kernel : records_.TakeKernels()) AddToKernelTable(link_.channel().kernels, kernel);
  for (const KernelTotal& kernel : bookkeeper_.TakeUntraced()) {
    Add(link_.totals().kernel_count, kernel.count);
    Add(link_.totals().untraced_count, kernel.count);
    Add(link_.totals().kernel_ns, kernel.total_ns);
    if (!kernel.name.empty()) AddToKernelTable(link_.channel().kernels, kernel);
  }
}

void Hook::PublishMeter() {
  const char* unknown_launch = unknown_launch_;
  Meter meter = bookkeeper_.timeline().meter();
  if (unknown_launch) meter = std::max(meter, Meter::kUnknownLaunchCall);
  if (used_unknown_gpu_) meter = Meter::kUnknownGpu;
  if (meter == published_meter_ || IsDisabled()) return;
  const std::string_view detail = meter == Meter::kMetered ? MeteredDetail(cupti_) : "";
  link_.SetMeter(meter, meter == Meter::kUnknownLaunchCall ? unknown_launch : detail);
  published_meter_ = meter;
}

void Hook::Finish() {
  const std::unique_lock<std::timed_mutex> lock(
      collecting_, std::chrono::system_clock::now() + std::chrono::nanoseconds(kLongestCollectorWaitNs));
  if (!lock) return;
  finished_ = true;
  if (Load(devices_found_) && !IsDisabled() && !swap_.IsUnderWay()) Collect(true);
  disabled_ = true;
}

}  // namespace fairwarp
