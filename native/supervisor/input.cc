#include "supervisor/input.h"

#include <cerrno>

namespace fairwarp {
namespace {

// Clients never have this much input outstanding, so their socket can always be read and a signal never waits behind
// input.
constexpr size_t kMostWaitingBytes = 1024 * 1024;

}  // namespace

bool Input::Add(std::string_view bytes) {
  if (waiting_.size() + bytes.size() > kMostWaitingBytes) return false;
  waiting_ += bytes;
  Write();
  return true;
}

void Input::Write() {
  if (destination_ && !waiting_.empty()) {
    const ssize_t count = write(destination_.get(), waiting_.data(), waiting_.size());
    if (count >= 0) {
      waiting_.erase(0, count);
      taken_bytes_ += count;
    } else if (errno != EAGAIN) {
      // The job has closed its input. What it did not take stays with the client, for the job's next run.
      destination_.Reset();
    }
  }
  if (ended_ && waiting_.empty()) destination_.Reset();
}

void Input::End() {
  ended_ = true;
  Write();
}

void Input::Rewind(int64_t taken_bytes) {
  waiting_.clear();
  ended_ = false;
  taken_bytes_ = taken_bytes;
}

}  // namespace fairwarp
