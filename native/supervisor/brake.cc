#include "supervisor/brake.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include <unordered_set>

#include "common/clock.h"
#include "common/descriptors.h"
#include "common/hold_requests.h"
#include "common/process_tree.h"

namespace fairwarp {

Fd Brake::OpenRequests() {
  if (mkfifoat(kRunDirectoryFd, kHoldRequestsFile, 0600) != 0) return {};
  // Open for writing too, so that it never reports its end while there is no daemon.
  return Fd(openat(kRunDirectoryFd, kHoldRequestsFile, O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

void Brake::ReadRequests(bool daemon_is_trusted) {
  char requests[256];
  const ssize_t count = read(requests_.get(), requests, sizeof requests);
  if (count <= 0 || paused_) return;
  if (requests[count - 1] == kHoldRequest && daemon_is_trusted) {
    stopper_.Stop(processes_(), Stopper::Reach::kBusyThreads);
  } else {
    stopper_.Release(ClockSeconds());
  }
}

void Brake::Pause() {
  paused_ = true;
  if (Freeze()) return;
  for (int walk = 0; walk < kMostWalks; ++walk) {
    if (!stopper_.Stop(processes_(), Stopper::Reach::kAllThreads)) return;
  }
}

bool Brake::Freeze() {
  if (!freezer_.Freeze()) return false;
  std::unordered_set<pid_t> admitted;
  for (int walk = 0; walk < kMostWalks; ++walk) {
    const size_t admitted_before = admitted.size();
    for (pid_t process : processes_()) {
      if (admitted.insert(process).second && !freezer_.Admit(process)) return false;
    }
    if (admitted.size() == admitted_before) break;
  }
  return true;
}

void Brake::Resume() {
  if (paused_) Lift();
}

void Brake::Lift() {
  paused_ = false;
  freezer_.Thaw();
  stopper_.Release(ClockSeconds());
  if (!std::exchange(bypassed_, false)) return;
  for (pid_t process : processes_()) kill(process, SIGCONT);
}

void Brake::OnDue(double now) {
  if (now >= stopper_.DueAt()) stopper_.Release(now);
}

}  // namespace fairwarp
