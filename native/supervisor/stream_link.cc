#include "supervisor/stream_link.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace fairwarp {
namespace {

constexpr size_t kHeaderBytes = 1 + sizeof(uint32_t);
constexpr size_t kLargestPayloadBytes = 65536;

}  // namespace

void StreamLink::Receive() {
  char buffer[65536];
  const ssize_t count = read(socket_.get(), buffer, sizeof buffer);
  if (count > 0) {
    received_.append(buffer, count);
  } else if (count == 0 || errno != EAGAIN) {
    socket_.Reset();
  }
}

std::optional<Frame> StreamLink::Next() {
  if (received_.size() < kHeaderBytes) return std::nullopt;
  uint32_t length;
  memcpy(&length, received_.data() + 1, sizeof length);
  length = ntohl(length);
  if (length > kLargestPayloadBytes) *this = {};
  if (received_.size() < kHeaderBytes + length) return std::nullopt;
  Frame frame{static_cast<FrameKind>(received_[0]), received_.substr(kHeaderBytes, length)};
  received_.erase(0, kHeaderBytes + length);
  return frame;
}

void StreamLink::Send(FrameKind kind, std::string_view payload) {
  const uint32_t length = htonl(payload.size());
  unsent_ += static_cast<char>(kind);
  unsent_.append(reinterpret_cast<const char*>(&length), sizeof length).append(payload);
  Flush();
}

// A failure leaves the socket open, because the client's last frames may still be there to read.
void StreamLink::Flush() {
  if (!HasUnsent()) return;
  const ssize_t count = send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  if (count > 0) unsent_.erase(0, count);
}

}  // namespace fairwarp
