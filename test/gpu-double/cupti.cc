// The fake libcupti. It does no more than CUPTI's headers promise: it calls back only for what was enabled, and hands
// over a buffer only when asked to and when every record in it has finished.
#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <vector>

#include "tool.h"

namespace gpu_double {
namespace {

constexpr std::pair<CUpti_CallbackId, const char*> kCallNames[] = {
#include "call_names.inc"
};

constexpr CUpti_CallbackId kContextEnding = CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING;

struct Record {
  std::shared_ptr<const Work> work;
  CUpti_ActivityKind kind;
};

struct Buffer {
  uint8_t* bytes = nullptr;
  size_t capacity = 0;  // In records.
  pid_t thread = 0;
  std::vector<Record> records;
};

class Cupti final : public Tool {
 public:
  void OnCall(CUpti_CallbackId id, const CUpti_CallbackData& call) override {
    if (!enabled_calls[id] || detached_) return;
    const InsideCallback inside;
    callback(user_data, CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
  }

  void OnContextEnding(CUcontext context) override {
    CUpti_ResourceData resource{};
    resource.context = context;
    const InsideCallback inside;
    if (wants_context_ends && !detached_) callback(user_data, CUPTI_CB_DOMAIN_RESOURCE, kContextEnding, &resource);
  }

  double OnWork(std::shared_ptr<const Work> work) override {
    if (++works_ == fatal_after_) Detach();
    const CUpti_ActivityKind kind = KindOf(*work);
    if (detached_ || !enabled_kinds[kind] || !lend) return 1;
    if (kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE && version <= 22) Misuse("this CUPTI crashes as it traces a graph");
    if (stolen_after_ == 0 || works_ < stolen_after_) Keep({std::move(work), kind});
    return 1 + tracing_cost_;
  }

  void Flush(bool forced) {
    if (IsTornDown()) Misuse("CUPTI was flushed after exit handlers had taken the driver apart");
    if (IsOnHost()) Misuse("CUPTI was flushed while the process was checkpointed");
    CountFlush();
    Harvest();
    const int64_t ended_by_ns = NowNs() - late_ns_;
    const auto has_ended = [&](const Record& each) {
      return each.work->end_ns != 0 && each.work->end_ns <= ended_by_ns;
    };
    std::vector<std::pair<uint8_t*, size_t>> filled;
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      buffers_.remove_if([&](Buffer& buffer) {
        const bool ready = forced || std::all_of(buffer.records.rbegin(), buffer.records.rend(), has_ended);
        if (ready) filled.emplace_back(buffer.bytes, Fill(buffer));
        return ready;
      });
      if (shuffles_) std::shuffle(filled.begin(), filled.end(), random_);
    }
    const InsideCallback inside;
    for (const auto& [bytes, size] : filled) hand_back(nullptr, 0, bytes, size, size);
  }

  size_t SizeOf(CUpti_ActivityKind kind) const {
    if (kind == CUPTI_ACTIVITY_KIND_MEMCPY) return sizeof(CUpti_ActivityMemcpy5);
    return kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE ? sizeof(CUpti_ActivityGraphTrace) : kernel_record_bytes_;
  }

  const uint32_t version = Fault("cuptiVersion") ? Fault("cuptiVersion") : Fault("cuda12") ? 28 : 130001;
  CUpti_CallbackFunc callback = nullptr;
  void* user_data = nullptr;
  std::atomic<bool> enabled_calls[CUPTI_DRIVER_TRACE_CBID_SIZE] = {};
  std::atomic<bool> has_stopped{false};
  bool wants_fatal_errors = false;
  bool wants_context_ends = false;
  std::atomic<bool> enabled_kinds[CUPTI_ACTIVITY_KIND_COUNT] = {};
  CUpti_BuffersCallbackRequestFunc lend = nullptr;
  CUpti_BuffersCallbackCompleteFunc hand_back = nullptr;
  CUpti_TimestampCallbackFunc clock = nullptr;

 private:
  CUpti_ActivityKind KindOf(const Work& work) const {
    if (work.kind == Work::kCopy) return CUPTI_ACTIVITY_KIND_MEMCPY;
    const bool whole_graph = work.kind == Work::kGraph && enabled_kinds[CUPTI_ACTIVITY_KIND_GRAPH_TRACE];
    return whole_graph ? CUPTI_ACTIVITY_KIND_GRAPH_TRACE : CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  }

  bool Happens(double fraction) { return fraction > 0 && std::bernoulli_distribution(fraction)(random_); }

  void Keep(Record record) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (Happens(lost_fraction_)) return;
    if (leaked_bytes_per_record_ > 0) leaked_.emplace_back(leaked_bytes_per_record_, 'x');
    thread_local const pid_t this_thread = gettid();
    const pid_t thread = buffers_by_thread_ ? this_thread : 0;
    auto buffer = std::find_if(buffers_.rbegin(), buffers_.rend(), [&](auto& each) { return each.thread == thread; });
    if (buffer == buffers_.rend() || buffer->records.size() == buffer->capacity) {
      if (!Borrow(thread)) return;
      buffer = buffers_.rbegin();
    }
    buffer->records.push_back(std::move(record));
  }

  bool Borrow(pid_t thread) {
    Buffer buffer;
    size_t size = 0, most_records = 0;
    const InsideCallback inside;
    lend(&buffer.bytes, &size, &most_records);
    if (!buffer.bytes || size < kernel_record_bytes_) return false;
    if (reinterpret_cast<uintptr_t>(buffer.bytes) % 8 != 0) Misuse("a buffer is not aligned");
    buffer.capacity = std::min(size / kernel_record_bytes_, most_records > 0 ? most_records : SIZE_MAX);
    buffer.thread = thread;
    buffers_.push_back(std::move(buffer));
    return true;
  }

  // The tool's clock counts only if it was registered in time. CUPTI's own is the time of day.
  int64_t ClockOffsetNs() const {
    int64_t offset_ns = 0, best_gap_ns = INT64_MAX;
    for (int attempt = 0; attempt < 3; ++attempt) {
      const int64_t before_ns = NowNs();
      const int64_t theirs_ns = clock ? clock() : ReadClockNs(CLOCK_REALTIME);
      const int64_t gap_ns = NowNs() - before_ns;
      if (gap_ns < best_gap_ns) best_gap_ns = gap_ns, offset_ns = theirs_ns - before_ns;
    }
    return offset_ns;
  }

  size_t Fill(Buffer& buffer) {
    static const int64_t offset_ns = ClockOffsetNs();
    if (shuffles_) std::shuffle(buffer.records.begin(), buffer.records.end(), random_);
    uint8_t* at = buffer.bytes;
    for (const Record& each : buffer.records) {
      const Work* work = each.work.get();
      const CUpti_ActivityKind kind = each.kind;
      // Tracing the nodes of graphs is what loses timestamps in CUPTI 13.0.
      const bool is_node = work->kind == Work::kGraph && kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE && version > 28;
      const bool timed = work->end_ns != 0 && !is_node && !Happens(untimed_fraction_);
      const auto write = [&](auto* record) {
        record->kind = kind;
        record->start = timed ? work->start_ns + offset_ns : 0;
        record->end = timed ? work->end_ns + offset_ns : 0;
        record->deviceId = work->device;
        record->correlationId = work->correlation;
        return record;
      };
      std::memset(at, 0, SizeOf(kind));
      if (kind == CUPTI_ACTIVITY_KIND_MEMCPY) write(reinterpret_cast<CUpti_ActivityMemcpy5*>(at))->bytes = work->bytes;
      if (kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE)
        write(reinterpret_cast<CUpti_ActivityGraphTrace*>(at))->correlationId +=
            has_stopped && spoils_graph_ids_ ? 1000000 : 0;
      if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        write(reinterpret_cast<CUpti_ActivityKernel9*>(at))->name = work->name;
      if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && Happens(invalid_fraction_)) std::memset(at, 0, SizeOf(kind));
      at += SizeOf(kind);
    }
    return at - buffer.bytes;
  }

  void Detach() {
    const struct {
      CUptiResult result;
      const char* message;
    } state = {CUPTI_ERROR_UNKNOWN, "simulated fatal error"};
    const InsideCallback inside;
    if (wants_fatal_errors) callback(user_data, static_cast<CUpti_CallbackDomain>(6), 1, &state);
    detached_ = true;
  }

  const bool buffers_by_thread_ = !Fault("cuda12");
  const size_t kernel_record_bytes_ = Fault("kernelRecordBytes") ? Fault("kernelRecordBytes")
                                      : Fault("cuda12")          ? 208
                                                                 : 216;
  const int64_t late_ns_ = Fault("lateSeconds") * kSecond;
  const double lost_fraction_ = Fault("lostFraction");
  const double untimed_fraction_ = Fault("untimedFraction");
  const double invalid_fraction_ = Fault("invalidFraction");
  const double tracing_cost_ = Fault("tracingCost");
  const size_t leaked_bytes_per_record_ = Fault("leakedBytesPerRecord");
  const bool spoils_graph_ids_ = Fault("graphIdsWrongAfterRestart");
  const bool shuffles_ = Fault("shuffled");
  const int64_t fatal_after_ = Fault("fatalAtLaunch");
  const int64_t stolen_after_ = Fault("buffersTakenAtLaunch");

  std::atomic<int64_t> works_{0};
  std::atomic<bool> detached_{false};
  std::mutex mutex_;
  std::list<Buffer> buffers_;
  std::list<std::string> leaked_;
  std::minstd_rand random_;
};

Cupti& cupti = *new Cupti;

}  // namespace
}  // namespace gpu_double

using namespace gpu_double;

extern "C" {

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback, void* user_data) {
  if (cupti.callback || Fault("profiler")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  if (Fault("cuptiTooNew")) return CUPTI_ERROR_NOT_INITIALIZED;
  cupti.callback = callback;
  cupti.user_data = user_data;
  *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&cupti);
  SetTool(&cupti);
  return CUPTI_SUCCESS;
}

#if CUPTI_MAJOR >= 13 && CUDA_VERSION >= 13000
CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback, void* user_data,
                              CUpti_SubscriberParams* names) {
  if (names->structSize < CUpti_SubscriberParams_STRUCT_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
  if (Fault("profiler")) std::snprintf(names->oldSubscriberName, names->oldSubscriberSize, "Simulated Profiler");
  return cuptiSubscribe(subscriber, callback, user_data);
}
#endif

CUptiResult cuptiGetVersion(uint32_t* version) { return *version = cupti.version, CUPTI_SUCCESS; }

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  for (auto& enabled : cupti.enabled_calls) enabled = false;
  cupti.callback = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  if (subscriber != reinterpret_cast<CUpti_SubscriberHandle>(&cupti)) return CUPTI_ERROR_INVALID_PARAMETER;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == kContextEnding)
    return cupti.wants_context_ends = enable, CUPTI_SUCCESS;
  if (domain == 6 && id == 1) return cupti.wants_fatal_errors = enable, CUPTI_SUCCESS;
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= CUPTI_DRIVER_TRACE_CBID_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
  return cupti.enabled_calls[id] = enable, CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  for (const auto& [known, known_name] : kCallNames) {
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && known == id) return *name = known_name, CUPTI_SUCCESS;
  }
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  *text = result == CUPTI_ERROR_NOT_INITIALIZED ? "CUPTI_ERROR_NOT_INITIALIZED" : "CUPTI_ERROR_UNKNOWN";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* device) { return *device = DeviceOf(context), CUPTI_SUCCESS; }

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  if (std::count(std::begin(cupti.enabled_kinds), std::end(cupti.enabled_kinds), true) == 0) cupti.clock = clock;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend,
                                           CUpti_BuffersCallbackCompleteFunc hand_back) {
  cupti.lend = lend;
  cupti.hand_back = hand_back;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) Misuse("this kind of record would run kernels one at a time");
  return cupti.enabled_kinds[kind] = true, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  cupti.has_stopped = true;
  return cupti.enabled_kinds[kind] = false, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  return cupti.Flush(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid_bytes, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + cupti.SizeOf((*record)->kind) : buffer;
  if (next >= buffer + valid_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  if (reinterpret_cast<CUpti_Activity*>(next)->kind == CUPTI_ACTIVITY_KIND_INVALID) return CUPTI_ERROR_INVALID_KIND;
  return *record = reinterpret_cast<CUpti_Activity*>(next), CUPTI_SUCCESS;
}

}  // extern "C"
