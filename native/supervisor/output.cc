#include "supervisor/output.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace fairwarp {

size_t Output::Receive() {
  char buffer[65536];
  const ssize_t count = read(source_.get(), buffer, sizeof buffer);
  if (count == 0 || (count < 0 && errno != EAGAIN)) source_.Reset();
  if (count <= 0) return 0;
  // The client comes first, so that the echo of a key does not wait for the disk.
  stream_.Write(kind_, {buffer, static_cast<size_t>(count)});
  log_.Append({buffer, static_cast<size_t>(count)});
  if (reader_) unsent_.append(buffer, count);
  return count;
}

void Output::Drain() {
  // This reads no more than the pipe can hold, since a process outside the job may have it too and write for ever.
  constexpr int kMoreThanATerminalHolds = 256 * 1024;
  int64_t left_bytes = std::max(fcntl(source_.get(), F_GETPIPE_SZ), kMoreThanATerminalHolds);
  for (size_t count; left_bytes > 0 && (count = Receive()) > 0;) left_bytes -= count;
  source_.Reset();
  Send();
}

void Output::OnReady() {
  if (!HasUnsent()) Receive();
  Send();
}

void Output::Send() {
  if (HasUnsent()) {
    const ssize_t count = send(reader_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      unsent_.erase(0, count);
    } else if (errno != EAGAIN) {
      unsent_.clear();
      reader_.Reset();
    }
  }
  if (!source_ && !HasUnsent()) reader_.Reset();
}

}  // namespace fairwarp
