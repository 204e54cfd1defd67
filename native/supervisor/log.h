#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"

namespace fairwarp {

// A job's output, as segments named after the offset of their first byte. Over the limit, the oldest segment but the
// first is deleted, so the start and the latest output remain. src/host/job-log.ts reads them.
class Log {
 public:
  Log(std::string directory, int64_t limit_bytes) : directory_(std::move(directory)), limit_bytes_(limit_bytes) {}

  // What the disk will not take is dropped, and leaves a gap in the offsets.
  void Append(std::string_view bytes);

 private:
  struct Segment {
    int64_t offset;
    int64_t bytes;
  };

  std::string PathOf(int64_t offset) const;
  void Resume();
  int64_t RoomInLastSegment() const;
  bool OpenSegment();
  bool LeavesReserve(int64_t bytes);
  void DropOldest(int64_t incoming_bytes);
  void AbandonSegment();

  const std::string directory_;
  const int64_t limit_bytes_;
  bool resumed_ = false;
  std::vector<Segment> segments_;
  Fd last_segment_;
  int64_t end_offset_ = 0;
  // What may be written before the disk is looked at again.
  int64_t allowed_bytes_ = 0;
};

}  // namespace fairwarp
