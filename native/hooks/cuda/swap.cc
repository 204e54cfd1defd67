#include "hooks/cuda/swap.h"

#include <dlfcn.h>

#include <cstdio>

#include "channel/shared_memory.h"

namespace fairwarp {
namespace {

// A copy takes seconds, so looking this often adds no delay that anyone would notice.
constexpr int64_t kPollNs = 20 * kMillisecond;
// A thread that has just passed the hook gets this long to finish its call. Once the driver is locked, such a thread
// would block where the hook cannot see that the GPU is wanted.
constexpr int64_t kCallsInFlightNs = 100 * kMillisecond;
// Locking waits for queued kernels. The hook lets a process queue a few seconds of them at most.
constexpr unsigned kLockTimeoutMs = 10000;
// Restoring fails while the card is too full, which changes only as other programs free memory.
constexpr int64_t kRetryNs = kSecond;

// This is CUcheckpointLockArgs, which the headers of CUDA before 12.8 lack.
struct LockOptions {
  unsigned timeout_ms;
  unsigned reserved[15];
};

}  // namespace

Swap::Swap(Link& link, std::function<void(bool)> watch_every_call)
    : link_(link), watch_every_call_(std::move(watch_every_call)) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const auto find = [&](const char* name) { return reinterpret_cast<CheckpointCall>(dlsym(driver, name)); };
  lock_ = find("cuCheckpointProcessLock");
  checkpoint_ = find("cuCheckpointProcessCheckpoint");
  restore_ = find("cuCheckpointProcessRestore");
  unlock_ = find("cuCheckpointProcessUnlock");
  if (!lock_ || !checkpoint_ || !restore_ || !unlock_) obstacle_ = SwapState::kOldDriver;
}

void Swap::RuleOut(SwapState reason) {
  SwapState none = SwapState::kResident;
  obstacle_.compare_exchange_strong(none, reason);
}

void Swap::WaitUntilResident() {
  if (!IsUnderWay()) return;
  if (!is_wanted_.exchange(true))
    dprintf(STDERR_FILENO,
            "fairwarp: The job's GPU memory was moved to the host. Waiting for it to be brought back.\n");
  while (IsUnderWay()) SleepNs(kPollNs);
}

void Swap::Offer() { Store(link_.slot().swap_state, obstacle_.load()); }

bool Swap::Begin() {
  if (link_.swap_order() != SwapOrder::kLeave || obstacle_ != SwapState::kResident) return false;
  is_wanted_ = false;
  stops_calls_ = true;
  SetState(SwapState::kLeaving);
  return true;
}

void Swap::Run() {
  watch_every_call_(true);
  SleepNs(kCallsInFlightNs);
  if (obstacle_ == SwapState::kResident && CopyOut()) CopyBackWhenAllowed();
  watch_every_call_(false);
  Offer();
  stops_calls_ = false;
}

// A process that has failed once is not tried again, since an error can leave the driver's state in doubt.
bool Swap::CopyOut() {
  LockOptions options = {kLockTimeoutMs, {}};
  int error = lock_(getpid(), &options);
  if (error == 0 && (error = checkpoint_(getpid(), nullptr)) != 0) unlock_(getpid(), nullptr);
  if (error == 0) return true;
  RuleOut(SwapState::kFailed);
  SetState(SwapState::kFailed, error);
  return false;
}

// Unlike every other wait of the hook's, this one outlasts the daemon. Only the daemon knows whether the card has room,
// and restoring onto a full one could break the process.
void Swap::CopyBackWhenAllowed() {
  for (int error = 0;; SleepNs(error == 0 ? kPollNs : kRetryNs)) {
    if (link_.swap_order() == SwapOrder::kReturn) {
      SetState(SwapState::kReturning, error);
      if ((error = restore_(getpid(), nullptr)) == 0) break;
      SetState(SwapState::kReturning, error);
    } else {
      SetState(is_wanted_ ? SwapState::kWanted : SwapState::kAway);
    }
  }
  unlock_(getpid(), nullptr);
  SetState(SwapState::kResident);
}

void Swap::SetState(SwapState state, int error) {
  Store(link_.slot().swap_error, error);
  Store(link_.slot().swap_state, state);
}

}  // namespace fairwarp
