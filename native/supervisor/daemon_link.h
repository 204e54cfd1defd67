#pragma once

#include <poll.h>

#include <string>
#include <vector>

#include "common/fd.h"

namespace fairwarp {

// The connection to whichever daemon is in charge, one at a time. Messages are lines of text.
//
// A daemon's first message carries a timer, which it shares with all its supervisors and keeps resetting. The timer
// runs out only if the daemon hangs, so a supervisor notices that without ever waking to check.
class DaemonLink {
 public:
  struct Received {
    std::vector<std::string> lines;
    bool disconnected = false;
  };

  pollfd Awaited() const;
  Received Receive();
  bool Send(const std::string& line);
  bool connected() const { return static_cast<bool>(connection_); }

  pollfd AwaitedHeartbeat() const { return {trusted_ ? heartbeat_.get() : -1, POLLIN, 0}; }
  // Whether a daemon is there and keeps resetting its timer.
  bool trusted() const { return trusted_; }
  void set_trusted(bool trusted) { trusted_ = trusted; }

 private:
  // As recv, and keeps a timer that comes with the bytes.
  ssize_t ReceiveBytes();

  Fd connection_;
  Fd heartbeat_;
  bool trusted_ = false;
  std::string partial_;
};

}  // namespace fairwarp
