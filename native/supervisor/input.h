#pragma once

#include <poll.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "common/fd.h"

namespace fairwarp {

// What a client has sent, on its way into the job's input pipe or terminal.
class Input {
 public:
  // `destination` must not block.
  void Open(Fd destination) { destination_ = std::move(destination); }
  pollfd Awaited() const { return {waiting_.empty() ? -1 : destination_.get(), POLLOUT, 0}; }

  // Returns false for a client that has sent more than it may.
  bool Add(std::string_view bytes);
  void Write();
  // Nothing more will come. The destination is closed once it has taken the rest.
  void End();
  // Forgets what the job has not taken, which a returning client sends again, and counts on from `taken_bytes`.
  void Rewind(int64_t taken_bytes);

  int64_t taken_bytes() const { return taken_bytes_; }
  bool empty() const { return waiting_.empty(); }

 private:
  Fd destination_;
  std::string waiting_;
  int64_t taken_bytes_ = 0;
  bool ended_ = false;
};

}  // namespace fairwarp
