#include "hooks/cuda/memory_cap.h"

#include <algorithm>
#include <future>

#include "channel/shared_memory.h"
#include "hooks/cuda/own_thread.h"

namespace fairwarp {
namespace {

// Freeing waits for the GPU's queue to empty, and NVIDIA does not promise that it can go ahead during our callback.
constexpr std::chrono::seconds kLongestFree{1};

thread_local bool testing_driver = false;

}  // namespace

bool IsTestingDriver() { return testing_driver; }

MemoryCap::MemoryCap(Link& link, const Driver& driver)
    : link_(link), driver_(driver), cap_bytes_(link.channel().summary.header.memory_cap_bytes) {}

// Refuses a harmless call in the same way as an allocation. If the refusal did not reach us it would not reach the
// program either, which would go on with a null pointer.
void MemoryCap::TestDriver() {
  if (cap_bytes_ <= 0) return;
  size_t bytes = 0;
  testing_driver = true;
  can_refuse_ = driver_.total_memory(&bytes, 0) == CUDA_ERROR_OUT_OF_MEMORY;
  testing_driver = false;
  if (!can_refuse_) Store(link_.totals().cap_not_honoured, 1);
}

// Adding first and checking after means that two processes cannot both take the last of the room.
bool MemoryCap::Reserve(int gpu, int64_t bytes) {
  Add(link_.slot().gpus[gpu].memory_bytes, bytes);
  if (!can_refuse_ || link_.JobMemoryBytes(gpu) <= cap_bytes_) return true;
  link_.ForgetDeadProcesses();
  if (link_.JobMemoryBytes(gpu) <= cap_bytes_) return true;
  Unreserve(gpu, bytes);
  return false;
}

void MemoryCap::Unreserve(int gpu, int64_t bytes) { Add(link_.slot().gpus[gpu].memory_bytes, -bytes); }

int64_t MemoryCap::RoomBytes(int gpu) {
  link_.ForgetDeadProcesses();
  return std::clamp<int64_t>(cap_bytes_ - link_.JobMemoryBytes(gpu), 0, cap_bytes_);
}

void MemoryCap::Track(Key key, int gpu, int64_t bytes, CUcontext context) {
  const std::lock_guard<std::mutex> lock(mutex_);
  Allocation& allocation = allocations_[key];
  // The driver has reused the address, so what was there has been freed in some way that we did not see.
  if (allocation.references > 0) Unreserve(allocation.gpu, allocation.bytes);
  allocation = {gpu, bytes, context, 1};
}

void MemoryCap::Retain(Key key) {
  const std::lock_guard<std::mutex> lock(mutex_);
  if (const auto found = allocations_.find(key); found != allocations_.end()) ++found->second.references;
}

void MemoryCap::Release(Key key) {
  const std::lock_guard<std::mutex> lock(mutex_);
  ReleaseLocked(key);
}

void MemoryCap::ReleaseLocked(Key key) {
  const auto found = allocations_.find(key);
  if (found == allocations_.end() || --found->second.references > 0) return;
  Unreserve(found->second.gpu, found->second.bytes);
  allocations_.erase(found);
}

void MemoryCap::Map(CUdeviceptr address, CUmemGenericAllocationHandle handle) {
  const std::lock_guard<std::mutex> lock(mutex_);
  const auto found = allocations_.find({Kind::kHandle, handle});
  if (found != allocations_.end() && mappings_.emplace(address, handle).second) ++found->second.references;
}

void MemoryCap::Unmap(CUdeviceptr address, size_t bytes) {
  const std::lock_guard<std::mutex> lock(mutex_);
  for (auto mapping = mappings_.lower_bound(address); mapping != mappings_.end() && mapping->first - address < bytes;) {
    ReleaseLocked({Kind::kHandle, mapping->second});
    mapping = mappings_.erase(mapping);
  }
}

void MemoryCap::ReleaseContext(CUcontext context) {
  const std::lock_guard<std::mutex> lock(mutex_);
  for (auto entry = allocations_.begin(); entry != allocations_.end();) {
    const Allocation& allocation = entry->second;
    const bool gone = entry->first.first != Kind::kHandle && allocation.context == context;
    if (gone) Unreserve(allocation.gpu, allocation.bytes);
    entry = gone ? allocations_.erase(entry) : std::next(entry);
  }
  // Their addresses may be given out again, and must not be freed then.
  const auto is_gone = [&](const auto& each) { return each.first.first != Kind::kHandle && each.second == context; };
  refused_.erase(std::remove_if(refused_.begin(), refused_.end(), is_gone), refused_.end());
}

void MemoryCap::FreeLater(Key key, CUcontext context) {
  const std::lock_guard<std::mutex> lock(mutex_);
  refused_.emplace_back(key, context);
}

void MemoryCap::AwaitFreeRefused() {
  std::packaged_task<void()> task([this] { FreeRefused(); });
  const std::future<void> freed = task.get_future();
  StartOwnThread(std::move(task));
  freed.wait_for(kLongestFree);
}

void MemoryCap::FreeRefused() {
  const std::lock_guard<std::mutex> freeing(freeing_);
  std::vector<std::pair<Key, CUcontext>> refused;
  {
    const std::lock_guard<std::mutex> lock(mutex_);
    refused.swap(refused_);
  }
  for (const auto& [key, context] : refused) {
    const auto [kind, value] = key;
    driver_.set_context(context);
    if (kind == Kind::kPointer) driver_.free_memory(value);
    if (kind == Kind::kHandle) driver_.release_handle(value);
    if (kind == Kind::kArray) driver_.destroy_array(reinterpret_cast<CUarray>(value));
    if (kind == Kind::kMipmap) driver_.destroy_mipmap(reinterpret_cast<CUmipmappedArray>(value));
    driver_.set_context(nullptr);
  }
}

}  // namespace fairwarp
