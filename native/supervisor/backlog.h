#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "supervisor/stream_link.h"
#include "supervisor/terminal_modes.h"

namespace fairwarp {

// The output that a client may yet ask for. Offsets count the bytes of both streams together, from the run's first.
class Backlog {
 public:
  explicit Backlog(bool is_terminal) : is_terminal_(is_terminal) {}

  void Append(FrameKind stream, std::string_view bytes);
  // Lets go of what comes before `offset`, except for the recent output of a terminal.
  void Release(int64_t offset);
  // Some of the output from `offset` on, all of one stream.
  Frame From(int64_t offset) const;
  // What a terminal needs to catch up: its modes, and all the output that is kept.
  std::string Replay() const;

  int64_t start_offset() const { return start_offset_; }
  int64_t end_offset() const { return end_offset_; }

 private:
  struct Chunk {
    FrameKind stream;
    int64_t offset;
    std::string bytes;
  };

  const bool is_terminal_;
  std::deque<Chunk> chunks_;
  int64_t start_offset_ = 0;
  int64_t end_offset_ = 0;
  TerminalModes modes_at_start_;
};

}  // namespace fairwarp
