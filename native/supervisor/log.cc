#include "supervisor/log.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "common/files.h"

namespace fairwarp {
namespace {

constexpr int64_t kSegmentsInLimit = 8;
// The disk's last free space is kept for the daemon's database. src/host/log-folders.ts has the same rule.
constexpr int64_t kMostReservedBytes = 256 << 20;
constexpr int64_t kBytesPerLookAtDisk = 64 << 10;

void MakeDirectories(const std::string& path) {
  for (size_t slash = 0; slash != std::string::npos;) {
    slash = path.find('/', slash + 1);
    mkdir(path.substr(0, slash).c_str(), 0700);
  }
}

}  // namespace

std::string Log::PathOf(int64_t offset) const { return directory_ + "/" + std::to_string(offset) + ".v1.log"; }

void Log::Resume() {
  resumed_ = true;
  std::vector<int64_t> offsets = ListNumbered(directory_);
  std::sort(offsets.begin(), offsets.end());
  for (int64_t offset : offsets) {
    struct stat status;
    if (stat(PathOf(offset).c_str(), &status) != 0) continue;
    segments_.push_back({offset, status.st_size});
    end_offset_ = offset + status.st_size;
  }
}

int64_t Log::RoomInLastSegment() const {
  if (segments_.empty() || segments_.back().offset + segments_.back().bytes != end_offset_) return 0;
  return std::max<int64_t>(1, limit_bytes_ / kSegmentsInLimit) - segments_.back().bytes;
}

bool Log::OpenSegment() {
  if (segments_.empty()) MakeDirectories(directory_);
  if (RoomInLastSegment() <= 0) segments_.push_back({end_offset_, 0});
  last_segment_.Reset(open(PathOf(segments_.back().offset).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  return static_cast<bool>(last_segment_);
}

bool Log::LeavesReserve(int64_t bytes) {
  allowed_bytes_ -= bytes;
  struct statvfs disk;
  if (allowed_bytes_ >= 0 || fstatvfs(last_segment_.get(), &disk) != 0 || disk.f_blocks == 0) return true;
  const int64_t reserved_bytes = std::min<int64_t>(kMostReservedBytes, disk.f_blocks * disk.f_frsize / 4);
  const int64_t spare_bytes = static_cast<int64_t>(disk.f_bavail * disk.f_frsize) - reserved_bytes - bytes;
  allowed_bytes_ = std::clamp<int64_t>(spare_bytes, 0, kBytesPerLookAtDisk);
  return spare_bytes >= 0;
}

void Log::DropOldest(int64_t incoming_bytes) {
  int64_t total_bytes = incoming_bytes;
  for (const Segment& segment : segments_) total_bytes += segment.bytes;
  while (total_bytes > limit_bytes_ && segments_.size() > 2) {
    unlink(PathOf(segments_[1].offset).c_str());
    total_bytes -= segments_[1].bytes;
    segments_.erase(segments_.begin() + 1);
  }
}

void Log::AbandonSegment() {
  last_segment_.Reset();
  if (segments_.back().bytes > 0) return;
  unlink(PathOf(segments_.back().offset).c_str());
  segments_.pop_back();
}

void Log::Append(std::string_view bytes) {
  if (limit_bytes_ <= 0) return;
  // The log is opened at the first output, so that a silent job needs no files.
  if (!resumed_) Resume();
  while (!bytes.empty()) {
    if ((!last_segment_ || RoomInLastSegment() <= 0) && !OpenSegment()) break;
    // A part is kept or dropped whole, so beyond what is known to fit it is only one block.
    constexpr int64_t kBlockBytes = 4096;
    const std::string_view part = bytes.substr(0, std::min(RoomInLastSegment(), std::max(allowed_bytes_, kBlockBytes)));
    DropOldest(part.size());
    const size_t written = LeavesReserve(part.size()) ? WriteAll(last_segment_.get(), part) : 0;
    segments_.back().bytes += written;
    end_offset_ += written;
    bytes.remove_prefix(written);
    if (written < part.size()) break;
  }
  if (bytes.empty()) return;
  AbandonSegment();
  end_offset_ += bytes.size();
}

}  // namespace fairwarp
