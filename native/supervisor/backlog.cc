#include "supervisor/backlog.h"

#include <algorithm>

namespace fairwarp {
namespace {

constexpr int64_t kReplayBytes = 64 * 1024;
// Small writes are gathered into chunks of about this size.
constexpr size_t kChunkBytes = 4096;

}  // namespace

void Backlog::Append(FrameKind stream, std::string_view bytes) {
  if (chunks_.empty() || chunks_.back().stream != stream || chunks_.back().bytes.size() >= kChunkBytes) {
    chunks_.push_back({stream, end_offset_, ""});
  }
  chunks_.back().bytes += bytes;
  end_offset_ += bytes.size();
}

void Backlog::Release(int64_t offset) {
  if (is_terminal_) offset = std::min(offset, end_offset_ - kReplayBytes);
  while (!chunks_.empty() && start_offset_ + static_cast<int64_t>(chunks_.front().bytes.size()) <= offset) {
    if (is_terminal_) modes_at_start_.Scan(chunks_.front().bytes);
    start_offset_ += chunks_.front().bytes.size();
    chunks_.pop_front();
  }
}

Frame Backlog::From(int64_t offset) const {
  const auto begins_by_then = [&](const Chunk& chunk) { return chunk.offset <= offset; };
  const Chunk& chunk = *std::prev(std::partition_point(chunks_.begin(), chunks_.end(), begins_by_then));
  return {chunk.stream, chunk.bytes.substr(offset - chunk.offset)};
}

std::string Backlog::Replay() const {
  std::string replay;
  for (const Chunk& chunk : chunks_) replay += chunk.bytes;
  if (start_offset_ == 0) return replay;
  // The output was cut at an arbitrary byte, so it is shown from the next line or escape sequence.
  const size_t clean_start = std::min(replay.find_first_of("\n\x1b"), replay.size());
  TerminalModes modes = modes_at_start_;
  modes.Scan(std::string_view(replay).substr(0, clean_start));
  return modes.AsOutput() + replay.substr(clean_start);
}

}  // namespace fairwarp
