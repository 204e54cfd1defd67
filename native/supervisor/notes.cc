#include "supervisor/notes.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include <chrono>
#include <cstring>
#include <future>
#include <system_error>
#include <thread>
#include <utility>

#include "common/descriptors.h"
#include "common/files.h"

namespace fairwarp {
namespace {

// Long enough for a note to come before whatever the job prints in answer to the signal that follows it.
constexpr std::chrono::milliseconds kPatience{200};

// One byte, with room for one descriptor.
struct DescriptorMessage {
  DescriptorMessage() {
    header.msg_iov = &bytes;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof control;
  }

  char byte = 0;
  iovec bytes{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{};
};

// These system calls change the calling thread alone, where the C library's would change them all.
bool ActAs(const Owner& owner) {
  if (geteuid() != 0) return true;
  return syscall(SYS_setgroups, 0, nullptr) == 0 && syscall(SYS_setresgid, -1, owner.gid, -1) == 0 &&
         syscall(SYS_setresuid, -1, owner.uid, -1) == 0;
}

}  // namespace

Notes::Notes(const Launch& launch) : owner_(launch.owner) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) return;
  // The child closes the low descriptors, so its end must not be one of them.
  offered_.Reset(fcntl(Fd(ends[0]).get(), F_DUPFD_CLOEXEC, kFirstUnusedFd));
  taken_.Reset(ends[1]);
}

void Notes::OfferStandardError() const {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int stream = STDERR_FILENO;
  memcpy(CMSG_DATA(rights), &stream, sizeof stream);
  sendmsg(offered_.get(), &message.header, MSG_NOSIGNAL);
}

void Notes::TakeStandardError() {
  DescriptorMessage message;
  const bool received = recvmsg(taken_.get(), &message.header, MSG_CMSG_CLOEXEC) > 0;
  offered_.Reset();
  taken_.Reset();
  const cmsghdr* rights = received ? CMSG_FIRSTHDR(&message.header) : nullptr;
  if (!rights) return;
  int stream;
  memcpy(&stream, CMSG_DATA(rights), sizeof stream);
  stream_.Reset(stream);
  for (const std::string& sentence : std::exchange(early_sentences_, {})) Add(sentence);
}

// A thread does the writing, because a full pipe or a lost file server must not keep the supervisor from its work.
// It writes with the owner's rights, so that the owner's quota and permissions apply.
void Notes::Add(const std::string& sentence) const {
  if (taken_) early_sentences_.push_back(sentence);
  if (!stream_) return;
  std::packaged_task<void()> write([stream = Fd(fcntl(stream_.get(), F_DUPFD_CLOEXEC, 0)), owner = owner_, sentence] {
    if (!owner || ActAs(*owner)) WriteAll(stream.get(), "fairwarp: " + sentence + "\n");
  });
  const std::future<void> written = write.get_future();
  try {
    std::thread(std::move(write)).detach();
  } catch (const std::system_error&) {
    // The job has used up the owner's processes, and must still be ended.
    return;
  }
  written.wait_for(kPatience);
}

}  // namespace fairwarp
