// CUPTI's activity buffers, and what they have brought.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "hooks/cuda/kernel_table.h"
#include "hooks/cuda/libraries.h"
#include "hooks/cuda/timeline.h"

namespace fairwarp {

class Records {
 public:
  struct Batch {
    std::vector<Execution> executions;  // Each `gpu` is still CUDA's number for the device.
    int64_t kernel_ns = 0;
  };

  // CUPTI keeps a buffer until every record in it has finished, so one is sized to fill in about `period_ns`.
  void SizeBuffers(int64_t period_ns, int64_t typical_span_ns);

  // These are for CUPTI's callbacks, on any thread. ProvideBuffer runs inside launches, so it reuses buffers without a
  // lock.
  void ProvideBuffer(uint8_t** buffer, size_t* size, size_t* most_records);
  void Read(const Cupti& cupti, uint8_t* buffer, size_t valid_bytes);
  void RecycleBuffer(uint8_t* buffer);

  Batch TakeBatch();
  std::vector<KernelTotal> TakeKernels();

 private:
  struct Kernel {
    const std::string* name = nullptr;
    int64_t count = 0;
    int64_t total_ns = 0;
  };

  size_t ReadFrom(const Cupti& cupti, uint8_t* buffer, size_t valid_bytes);
  void Count(const char* name, Execution execution, int64_t now_ns);

  std::atomic<size_t> records_per_buffer_{1};
  std::array<std::atomic<uint8_t*>, 64> spare_buffers_{};
  std::mutex mutex_;
  Batch batch_;
  // CUPTI gives all records of a kernel the same pointer, which is only trusted until the next TakeKernels.
  std::unordered_map<const char*, Kernel> kernels_;
  std::unordered_set<std::string> names_;  // Kept for good, since costs point to them.
  size_t kernel_record_bytes_ = 0;         // Learnt from two that follow each other.
  bool has_other_records_ = false;
};

}  // namespace fairwarp
