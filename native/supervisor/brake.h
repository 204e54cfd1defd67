#pragma once

#include <poll.h>

#include <functional>
#include <vector>

#include "common/fd.h"
#include "supervisor/freezer.h"
#include "supervisor/stopper.h"

namespace fairwarp {

// The two reasons to keep a job from running: a pause, and the daemon's throttling where there are no cgroups.
class Brake {
 public:
  // `processes` lists the job's processes, parents first.
  Brake(const Launch& launch, Fd requests, std::function<std::vector<pid_t>()> processes)
      : requests_(std::move(requests)), processes_(std::move(processes)), freezer_(launch) {}

  // Makes the FIFO that common/hold_requests.h describes.
  static Fd OpenRequests();
  pollfd Awaited() const { return {requests_.get(), POLLIN, 0}; }
  // A request to stop is ignored unless the daemon's heartbeat is being watched, since nothing would undo it otherwise.
  void ReadRequests(bool daemon_is_trusted);

  void Pause();
  void Resume();
  // The daemon has sent the paused job SIGSTOP itself, because the job kept stopping its supervisor.
  void NoteBypass() { bypassed_ = true; }
  // Ends both the pause and the throttling.
  void Lift();

  // Whether the process is stopped by our SIGSTOP, and not by one of the job's own.
  bool HasSignalled(pid_t process) const { return stopper_.HasSignalled(process); }

  double DueAt() const { return stopper_.DueAt(); }
  void OnDue(double now);
  // Call it once the job has gone.
  void RemoveFreezer() const { freezer_.Remove(); }

 private:
  bool Freeze();

  const Fd requests_;
  const std::function<std::vector<pid_t>()> processes_;
  Freezer freezer_;
  Stopper stopper_;
  bool paused_ = false;
  bool bypassed_ = false;
};

}  // namespace fairwarp
