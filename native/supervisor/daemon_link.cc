#include "supervisor/daemon_link.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "common/descriptors.h"

namespace fairwarp {

pollfd DaemonLink::Awaited() const { return {connected() ? connection_.get() : kListenerFd, POLLIN, 0}; }

DaemonLink::Received DaemonLink::Receive() {
  Received received;
  if (!connected()) connection_.Reset(accept4(kListenerFd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!connected()) return received;

  ssize_t count;
  do count = ReceiveBytes();
  while (count > 0);
  received.disconnected = count == 0 || errno != EAGAIN;

  for (size_t end; (end = partial_.find('\n')) != std::string::npos; partial_.erase(0, end + 1)) {
    received.lines.push_back(partial_.substr(0, end));
  }
  if (received.disconnected) {
    connection_.Reset();
    heartbeat_.Reset();
    partial_.clear();
  }
  return received;
}

ssize_t DaemonLink::ReceiveBytes() {
  char buffer[1024];
  iovec bytes{buffer, sizeof buffer};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  msghdr message{};
  message.msg_iov = &bytes;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  const ssize_t count = recvmsg(connection_.get(), &message, MSG_CMSG_CLOEXEC);
  if (count <= 0) return count;

  partial_.append(buffer, count);
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header && header->cmsg_type == SCM_RIGHTS) {
    int timer;
    memcpy(&timer, CMSG_DATA(header), sizeof timer);
    heartbeat_.Reset(timer);
  }
  return count;
}

bool DaemonLink::Send(const std::string& line) {
  return connected() && send(connection_.get(), line.data(), line.size(), MSG_NOSIGNAL) == ssize_t(line.size());
}

}  // namespace fairwarp
