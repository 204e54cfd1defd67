// The fake libcuda: checkpoints, which move a process's GPU memory to the host and back. They work only on the caller.
#include <map>

#include "driver.h"

using namespace gpu_double;

namespace {

// Ten times a real card's speed, which keeps tests short and still lets them see a copy under way.
constexpr int64_t kCopiedBytesPerNs = 50;

struct HostCopy {
  int64_t bytes;
  Contents contents;
};

std::map<SharedContext*, HostCopy> host_copies;

template <typename Visit>
void ForEachContext(Visit visit) {
  for (CUctx_st& context : ThisProcess().devices) {
    if (context.shared) visit(context);
  }
}

bool IsIn(int pid, Checkpoint state) {
  if (IsInsideCallback()) Misuse("a callback made a checkpoint call");
  if (pid != getpid()) Misuse("a checkpoint call named another process");
  return ThisProcess().checkpoint == state;
}

}  // namespace

// Their declarations differ between versions of cuda.h, and are missing from early ones.
extern "C" {
CUresult Lock(int pid, void*) asm("cuCheckpointProcessLock");
CUresult CopyOut(int pid, void*) asm("cuCheckpointProcessCheckpoint");
CUresult CopyBack(int pid, void*) asm("cuCheckpointProcessRestore");
CUresult Unlock(int pid, void*) asm("cuCheckpointProcessUnlock");
}

CUresult Lock(int pid, void*) {
  if (!IsIn(pid, Checkpoint::kRunning)) return CUDA_ERROR_ILLEGAL_STATE;
  ThisProcess().checkpoint = Checkpoint::kLocked;
  ForEachContext([](CUctx_st& context) { context.WaitFor(Load(context.shared->submitted)); });
  return CUDA_SUCCESS;
}

CUresult CopyOut(int pid, void*) {
  if (!IsIn(pid, Checkpoint::kLocked)) return CUDA_ERROR_ILLEGAL_STATE;
  if (ThisProcess().has_managed_memory) Misuse("a process with managed memory was checkpointed");
  if (Fault("checkpointFails")) return CUDA_ERROR_NOT_SUPPORTED;
  ThisProcess().checkpoint = Checkpoint::kOnHost;
  ForEachContext([](CUctx_st& context) {
    SharedContext& shared = *context.shared;
    host_copies[&shared] = {shared.memory_bytes, shared.contents};
    SleepNs(shared.memory_bytes / kCopiedBytesPerNs);
    shared.contents.fill(0xdeadbeef);
    Store(shared.memory_bytes, 0);
  });
  return CUDA_SUCCESS;
}

CUresult CopyBack(int pid, void*) {
  if (!IsIn(pid, Checkpoint::kOnHost)) return CUDA_ERROR_ILLEGAL_STATE;
  for (const auto& [shared, copy] : host_copies) {
    if (copy.bytes > ThisProcess().machine->FreeBytes(shared->gpu)) return CUDA_ERROR_OUT_OF_MEMORY;
  }
  for (const auto& [shared, copy] : std::exchange(host_copies, {})) {
    Store(shared->memory_bytes, copy.bytes);
    SleepNs(copy.bytes / kCopiedBytesPerNs);
    if (!Fault("restoreLosesContents")) shared->contents = copy.contents;
  }
  ThisProcess().checkpoint = Checkpoint::kLocked;
  return CUDA_SUCCESS;
}

CUresult Unlock(int pid, void*) {
  if (!IsIn(pid, Checkpoint::kLocked)) return CUDA_ERROR_ILLEGAL_STATE;
  ThisProcess().checkpoint = Checkpoint::kRunning;
  return CUDA_SUCCESS;
}
