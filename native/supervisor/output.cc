#include "supervisor/output.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>

namespace fairwarp {

Fd Output::OpenPipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return {};
  pipe_.Reset(ends[0]);
  fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  return Fd(ends[1]);
}

pollfd Output::Awaited() const {
  return HasUnsent() ? pollfd{reader_.get(), POLLOUT, 0} : pollfd{pipe_.get(), POLLIN, 0};
}

void Output::OnReady() {
  if (!HasUnsent()) Receive();
  Send();
}

void Output::Drain() {
  // Only what is there now: a process outside the job may have been handed the pipe, and could write for ever.
  int left_bytes = 0;
  ioctl(pipe_.get(), FIONREAD, &left_bytes);
  while (left_bytes > 0) {
    const size_t count = Receive();
    if (count == 0) break;
    left_bytes -= count;
  }
  pipe_.Reset();
  Send();
}

size_t Output::Receive() {
  char buffer[65536];
  const ssize_t count = read(pipe_.get(), buffer, sizeof buffer);
  if (count == 0) pipe_.Reset();
  if (count <= 0) return 0;
  log_.Append({buffer, static_cast<size_t>(count)});
  if (reader_) unsent_.append(buffer, count);
  return count;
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
  if (!pipe_ && !HasUnsent()) reader_.Reset();
}

}  // namespace fairwarp
