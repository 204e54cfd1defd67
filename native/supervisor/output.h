#pragma once

#include <poll.h>

#include <string>

#include "common/fd.h"
#include "supervisor/log.h"

namespace fairwarp {

// A pipe from the job into its log, and on to an attached reader if there is one. A slow reader holds the job back,
// as in a shell; when the reader goes away, the job runs on into the log.
class Output {
 public:
  Output(Log& log, Fd reader) : log_(log), reader_(std::move(reader)) {}

  // Returns the end that the job writes to.
  Fd OpenPipe();
  pollfd Awaited() const;
  void OnReady();
  // Logs what is left in the pipe once the job has gone, whether or not the reader is keeping up.
  void Drain();
  bool HasUnsent() const { return !unsent_.empty(); }

 private:
  size_t Receive();
  void Send();

  Log& log_;
  Fd pipe_;
  Fd reader_;
  std::string unsent_;
};

}  // namespace fairwarp
