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

// CUPTI keeps a buffer until all its kernels have ended, so large buffers would delay records.
constexpr int64_t kMostRecordsPerBuffer = 256;
// Bounds the memory of a program that compiles new kernels without end.
constexpr size_t kMostNames = 16384;
constexpr char kGraphName[] = "(CUDA graphs)";

// A record is at most 224 bytes so far. The rest is room for them to grow.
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

void Records::ProvideBuffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *most_records = records_per_buffer_.load(std::memory_order_relaxed);
  *buffer = nullptr;
  for (auto spare = spare_buffers_.begin(); !*buffer && spare != spare_buffers_.end(); ++spare) {
    if (spare->load(std::memory_order_relaxed)) *buffer = spare->exchange(nullptr);
  }
  if (!*buffer) *buffer = static_cast<uint8_t*>(std::malloc(BytesFor(kMostRecordsPerBuffer)));
  *size = *buffer ? BytesFor(*most_records) : 0;  // CUPTI then drops records, which the timeline estimates.
}

void Records::RecycleBuffer(uint8_t* buffer) {
  for (auto& spare : spare_buffers_) {
    if (uint8_t* none = nullptr; spare.compare_exchange_strong(none, buffer)) return;
  }
  std::free(buffer);
}

// CUPTI will not step over a record that is incomplete. Where all records are of one size we can, and otherwise the
// rest of the buffer is lost, and estimated.
void Records::Read(const Cupti& cupti, uint8_t* buffer, size_t valid_bytes) {
  const std::lock_guard<std::mutex> lock(mutex_);
  for (size_t at = 0; at < valid_bytes;) {
    const size_t kernels = ReadFrom(cupti, buffer + at, valid_bytes - at);
    if (has_other_records_ || kernel_record_bytes_ == 0 || valid_bytes % kernel_record_bytes_ != 0) return;
    at += (kernels + 1) * kernel_record_bytes_;
  }
}

// Returns the number of kernels' records that it read before CUPTI stopped.
size_t Records::ReadFrom(const Cupti& cupti, uint8_t* buffer, size_t valid_bytes) {
  const int64_t now_ns = NowNs();
  size_t kernels = 0;
  for (CUpti_Activity* record = nullptr; cupti.next_record(buffer, valid_bytes, &record) == CUPTI_SUCCESS;) {
    if (kernels == 1 && !has_other_records_ && kernel_record_bytes_ == 0)
      kernel_record_bytes_ = reinterpret_cast<uint8_t*>(record) - buffer;
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto& kernel = *reinterpret_cast<const KernelRecord*>(record);
      Count(kernel.name, ExecutionOf(kernel), now_ns);
      ++kernels;
      continue;
    }
    has_other_records_ = true;
    if (record->kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE)
      Count(kGraphName, ExecutionOf(*reinterpret_cast<const GraphRecord*>(record)), now_ns);
  }
  return kernels;
}

void Records::Count(const char* name, Execution execution, int64_t now_ns) {
  const bool timed =
      execution.start_ns > 0 && execution.end_ns > execution.start_ns && execution.end_ns < now_ns + kSecond;
  const int64_t span_ns = timed ? execution.end_ns - execution.start_ns : 0;
  Kernel& kernel = kernels_[name];
  if (kernel.count++ == 0) {
    const bool has_room = name && (names_.size() < kMostNames || names_.count(name) > 0);
    kernel.name = &*names_.insert(has_room ? name : "(unnamed)").first;
  }
  kernel.total_ns += span_ns;
  batch_.kernel_ns += span_ns;
  execution.name = kernel.name;
  execution.is_graph = name == kGraphName;
  batch_.executions.push_back(execution);
}

Records::Batch Records::TakeBatch() {
  const std::lock_guard<std::mutex> lock(mutex_);
  return std::exchange(batch_, {});
}

std::vector<KernelTotal> Records::TakeKernels() {
  const std::lock_guard<std::mutex> lock(mutex_);
  std::vector<KernelTotal> kernels;
  for (const auto& [pointer, kernel] : kernels_) kernels.push_back({*kernel.name, kernel.count, kernel.total_ns});
  kernels_.clear();
  return kernels;
}

}  // namespace fairwarp
