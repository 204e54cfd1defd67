#include "hooks/cuda/records.h"

#include <cstdlib>
#include <utility>

#include "channel/shared_memory.h"

namespace fairwarp {
namespace {

// Records grow with each release of CUPTI, but these fields have kept their places from 12.0 to 13.2.
using KernelRecord = CUpti_ActivityKernel9;
static_assert(offsetof(KernelRecord, start) == 16 && offsetof(KernelRecord, end) == 24);
static_assert(offsetof(KernelRecord, deviceId) == 40 && offsetof(KernelRecord, correlationId) == 92);
static_assert(offsetof(KernelRecord, name) == 104);
using GraphRecord = CUpti_ActivityGraphTrace;
static_assert(offsetof(GraphRecord, correlationId) == 4 && offsetof(GraphRecord, start) == 8);
static_assert(offsetof(GraphRecord, end) == 16 && offsetof(GraphRecord, deviceId) == 24);
using CopyRecord = CUpti_ActivityMemcpy5;
static_assert(offsetof(CopyRecord, bytes) == 8);

constexpr int64_t kMostRecordsPerBuffer = 256;
constexpr char kGraphName[] = "(CUDA graphs)";

constexpr size_t BytesFor(size_t records) { return records * 256 + 4096; }

template <typename Record>
Execution ExecutionOf(const Record& record) {
  return {static_cast<int>(record.deviceId), record.correlationId, static_cast<int64_t>(record.start),
          static_cast<int64_t>(record.end)};
}

}  // namespace

void Records::SizeBuffers(int64_t period_ns, int64_t typical_span_ns) {
  if (typical_span_ns > 0)
    records_per_buffer_ = std::clamp<int64_t>(period_ns / typical_span_ns, 1, kMostRecordsPerBuffer);
}

void Records::Lend(uint8_t** buffer, size_t* size, size_t* most_records) {
  *most_records = records_per_buffer_.load(std::memory_order_relaxed);
  *buffer = nullptr;
  for (auto spare = spare_buffers_.begin(); !*buffer && spare != spare_buffers_.end(); ++spare) {
    if (spare->load(std::memory_order_relaxed)) *buffer = spare->exchange(nullptr);
  }
  if (!*buffer) *buffer = static_cast<uint8_t*>(std::malloc(BytesFor(kMostRecordsPerBuffer)));
  *size = *buffer ? BytesFor(*most_records) : 0;  // CUPTI then drops records, which the timeline estimates.
}

void Records::TakeBack(uint8_t* buffer) {
  for (auto& spare : spare_buffers_) {
    if (uint8_t* none = nullptr; spare.compare_exchange_strong(none, buffer)) return;
  }
  std::free(buffer);
}

void Records::Read(const Cupti& cupti, uint8_t* buffer, size_t valid_bytes) {
  const int64_t now_ns = NowNs();
  const std::lock_guard<std::mutex> lock(mutex_);
  for (CUpti_Activity* record = nullptr;
       valid_bytes > 0 && cupti.next_record(buffer, valid_bytes, &record) == CUPTI_SUCCESS;) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto& kernel = *reinterpret_cast<const KernelRecord*>(record);
      Count(kernel.name, ExecutionOf(kernel), now_ns);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE) {
      Count(kGraphName, ExecutionOf(*reinterpret_cast<const GraphRecord*>(record)), now_ns);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      batch_.copied_bytes += reinterpret_cast<const CopyRecord*>(record)->bytes;
    }
  }
}

void Records::Count(const char* name, const Execution& execution, int64_t now_ns) {
  const bool timed =
      execution.start_ns > 0 && execution.end_ns > execution.start_ns && execution.end_ns < now_ns + kSecond;
  const int64_t span_ns = timed ? execution.end_ns - execution.start_ns : 0;
  KernelTotal& total = kernels_[name];
  if (total.count++ == 0) total.name = name ? name : "(unnamed)";
  total.total_ns += span_ns;
  batch_.kernel_count += 1;
  batch_.kernel_ns += span_ns;
  batch_.executions.push_back(execution);
}

Records::Batch Records::TakeBatch() {
  const std::lock_guard<std::mutex> lock(mutex_);
  return std::exchange(batch_, {});
}

std::vector<KernelTotal> Records::TakeKernels() {
  const std::lock_guard<std::mutex> lock(mutex_);
  std::vector<KernelTotal> kernels;
  for (auto& [name, total] : kernels_) kernels.push_back(std::move(total));
  kernels_.clear();
  return kernels;
}

}  // namespace fairwarp
