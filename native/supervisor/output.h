#pragma once

#include <poll.h>

#include "common/fd.h"
#include "supervisor/log.h"
#include "supervisor/stream.h"

namespace fairwarp {

// One of the job's pipes, or its terminal, on the way into its log and its stream.
class Output {
 public:
  Output(Log& log, Stream& stream, FrameKind kind, Fd reader)
      : log_(log), stream_(stream), kind_(kind), reader_(std::move(reader)) {}

  // `source` must not block.
  void Open(Fd source) { source_ = std::move(source); }
  pollfd Awaited() const {
    if (HasUnsent()) return {reader_.get(), POLLOUT, 0};
    return {stream_.IsFull() ? -1 : source_.get(), POLLIN, 0};
  }
  void OnReady();
  void Drain();
  bool HasUnsent() const { return !unsent_.empty(); }

 private:
  size_t Receive();
  void Send();

  Log& log_;
  Stream& stream_;
  const FrameKind kind_;
  Fd source_;
  Fd reader_;
  std::string unsent_;
};

}  // namespace fairwarp
