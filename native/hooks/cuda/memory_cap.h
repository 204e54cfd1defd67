// The first two layers of --gpu-memory: refusing allocations, and reporting the cap as the size of the card.
//
// CUPTI offers no veto. A refusal changes the call's size to zero and its result to "out of memory", and since NVIDIA
// promises neither, each process first tests what its driver honours.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "channel/link.h"
#include "hooks/cuda/libraries.h"

namespace fairwarp {

class MemoryCap {
 public:
  enum class Kind { kPointer, kHandle, kArray, kMipmap };
  using Key = std::pair<Kind, uint64_t>;

  MemoryCap(Link& link, const Driver& driver);

  // Counts the bytes against the job, unless they would take it past its cap and the driver lets us refuse.
  bool Reserve(int gpu, int64_t bytes);
  void Unreserve(int gpu, int64_t bytes);
  // The allocation takes over a reservation.
  void Track(Key key, int gpu, int64_t bytes, CUcontext context);

  // Memory that was never tracked passes through all of these. A handle stays charged while it is mapped or retained.
  void Retain(Key key);
  void Release(Key key);
  void Map(CUdeviceptr address, CUmemGenericAllocationHandle handle);
  void Unmap(CUdeviceptr address, size_t bytes);
  // Handles belong to the device, and outlive the context.
  void ReleaseContext(CUcontext context);

  // The driver made an allocation that we refused. It cannot be freed inside a callback, so another thread does that.
  void FreeLater(Key key, CUcontext context);
  void FreeRefused();
  // Has another thread do so at once, and waits a little for it. A program that is refused often asks again straight
  // away, and the refused allocations would otherwise pile up until they filled the card.
  void AwaitFreeRefused();
  void TestDriver();

  int64_t cap_bytes() const { return cap_bytes_; }
  int64_t RoomBytes(int gpu);

 private:
  struct Allocation {
    int gpu;
    int64_t bytes;
    CUcontext context;
    int references;
  };

  void ReleaseLocked(Key key);

  Link& link_;
  const Driver driver_;
  const int64_t cap_bytes_;
  std::atomic<bool> can_refuse_{false};
  std::mutex freeing_;  // So that FreeRefused never returns while another thread is still freeing.
  std::mutex mutex_;
  std::map<Key, Allocation> allocations_;
  std::map<CUdeviceptr, CUmemGenericAllocationHandle> mappings_;
  std::vector<std::pair<Key, CUcontext>> refused_;
};

// True while this thread is in TestDriver's call.
bool IsTestingDriver();

}  // namespace fairwarp
