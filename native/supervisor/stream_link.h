#pragma once

#include <poll.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/fd.h"

namespace fairwarp {

// src/host/stream/frames.ts describes each kind. A supervisor can outlive an upgrade, so kinds may be added but never
// changed. Unknown ones are ignored.
enum class FrameKind : char {
  kHello = 'H',
  kInput = '0',
  kInputEnd = 'Z',
  kResize = 'R',
  kSignal = 'K',
  kLeave = 'L',
  kTaken = 'T',
  kReplay = 'P',
  kWelcome = 'W',
  kStdout = '1',
  kStderr = '2',
  kExit = 'X',
  kDisplaced = 'D',
};

struct Frame {
  FrameKind kind;
  std::string payload;
};

// One connection to a run's stream, as frames. It never blocks, and closes itself on any fault.
class StreamLink {
 public:
  StreamLink() = default;
  explicit StreamLink(Fd socket) : socket_(std::move(socket)) {}

  bool open() const { return static_cast<bool>(socket_); }
  pollfd Awaited() const { return {socket_.get(), static_cast<short>(POLLIN | (HasUnsent() ? POLLOUT : 0)), 0}; }

  // Reads what has come. Next then gives the frames that are whole.
  void Receive();
  std::optional<Frame> Next();

  void Send(FrameKind kind, std::string_view payload);
  void Flush();
  bool HasUnsent() const { return !unsent_.empty(); }

 private:
  Fd socket_;
  std::string received_;
  std::string unsent_;
};

}  // namespace fairwarp
