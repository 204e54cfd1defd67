// Starting supervisors and connecting to them. src/host/process/native.ts describes these calls.
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cstring>
#include <vector>

#include "addon/exports.h"
#include "addon/system_error.h"
#include "common/descriptors.h"
#include "common/files.h"
#include "common/process_tree.h"

namespace fairwarp {
namespace {

constexpr char kSocketName[] = "control.sock";

Fd OpenDirectory(const std::string& path) {
  return Checked(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "Cannot open " + path);
}

Fd NewSocket() { return Checked(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"); }

// By way of the descriptor, because a socket's path may have only 107 bytes.
sockaddr_un AddressIn(const Fd& directory) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory.get(), kSocketName);
  return address;
}

Fd Listen(const Fd& directory) {
  Fd listener = NewSocket();
  const sockaddr_un address = AddressIn(directory);
  // Linux gives the file the socket's mode, so it is never open to others.
  if (fchmod(listener.get(), 0600) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    ThrowSystemError("Cannot make the supervisor's socket");
  }
  return listener;
}

void SendWithDescriptor(const Fd& connection, std::string text, int fd) {
  iovec bytes{text.data(), text.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {};
  msghdr message{};
  message.msg_iov = &bytes;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof fd);
  memcpy(CMSG_DATA(header), &fd, sizeof fd);
  // A supervisor that has just exited is noticed when the connection is read.
  if (sendmsg(connection.get(), &message, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET) {
    ThrowSystemError("Cannot greet the supervisor");
  }
}

// Returns nothing if no supervisor listens there, which proves that it has gone whatever became of its PID.
Fd Connect(const Fd& directory, const Napi::Object& greeting) {
  Fd connection = NewSocket();
  const sockaddr_un address = AddressIn(directory);
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno == ECONNREFUSED || errno == ENOENT) return {};
    ThrowSystemError("Cannot reach the supervisor");
  }
  SendWithDescriptor(connection, greeting.Get("text").As<Napi::String>(), greeting.Get("heartbeat").As<Napi::Number>());
  return connection;
}

// posix_spawn shares our memory until the exec, where child_process would first copy the page tables of all of Node.
// `descriptors[i]` becomes the supervisor's descriptor i.
pid_t Spawn(std::string program, const std::vector<int>& descriptors) {
  // Copies above the targets, so that placing one cannot overwrite another.
  std::vector<Fd> copies;
  for (int fd : descriptors) copies.push_back(Checked(fcntl(fd, F_DUPFD_CLOEXEC, kFirstUnusedFd), "dup"));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (size_t target = 0; target < copies.size(); ++target) {
    posix_spawn_file_actions_adddup2(&actions, copies[target].get(), target);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  char* arguments[] = {program.data(), nullptr};
  char* no_variables[] = {nullptr};
  pid_t pid;
  const int error = posix_spawn(&pid, program.c_str(), &actions, &attributes, arguments, no_variables);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) ThrowSystemError("Cannot run " + program, error);
  return pid;
}

struct AttachedStream {
  Fd ours;
  Fd theirs;
};

// The job reads its input straight from a pipe. Its output comes by way of the supervisor.
std::vector<AttachedStream> OpenAttachedStreams() {
  std::vector<AttachedStream> streams;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) ThrowSystemError("pipe");
  streams.push_back({Fd(ends[1]), Fd(ends[0])});
  while (streams.size() < 3) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) ThrowSystemError("socketpair");
    streams.push_back({Fd(ends[0]), Fd(ends[1])});
  }
  return streams;
}

Fd InMemoryFile(const Napi::Buffer<char>& bytes) {
  Fd file = Checked(memfd_create("launch", MFD_CLOEXEC), "memfd_create");
  if (WriteAll(file.get(), {bytes.Data(), bytes.Length()}) != bytes.Length())
    ThrowSystemError("Cannot store the launch");
  return file;
}

Napi::Value SpawnSupervisor(const Napi::CallbackInfo& info) {
  const Fd directory = OpenDirectory(info[1].As<Napi::String>());
  const Fd launch = InMemoryFile(info[2].As<Napi::Buffer<char>>());
  const Fd listener = Listen(directory);
  Fd connection = Connect(directory, info[4].As<Napi::Object>());
  std::vector<AttachedStream> streams;
  if (info[3].As<Napi::Boolean>()) streams = OpenAttachedStreams();

  const Fd null = Checked(open("/dev/null", O_RDWR | O_CLOEXEC), "Cannot open /dev/null");
  std::vector<int> descriptors(kFirstUnusedFd, null.get());
  descriptors[kLaunchFd] = launch.get();
  descriptors[kRunDirectoryFd] = directory.get();
  descriptors[kListenerFd] = listener.get();
  for (size_t i = 0; i < streams.size(); ++i) descriptors[kAttachedStdinFd + i] = streams[i].theirs.get();

  Napi::Object result = Napi::Object::New(info.Env());
  result["pid"] = Spawn(info[0].As<Napi::String>(), descriptors);
  result["connection"] = connection.Release();
  Napi::Array ours = Napi::Array::New(info.Env());
  for (AttachedStream& stream : streams) ours[ours.Length()] = stream.ours.Release();
  result["streams"] = ours;
  return result;
}

Napi::Value ConnectSupervisor(const Napi::CallbackInfo& info) {
  Fd connection = Connect(OpenDirectory(info[0].As<Napi::String>()), info[1].As<Napi::Object>());
  return connection ? Napi::Number::New(info.Env(), connection.Release()) : info.Env().Null();
}

Napi::Value ReapSupervisor(const Napi::CallbackInfo& info) {
  return Napi::Boolean::New(info.Env(), waitpid(info[0].As<Napi::Number>(), nullptr, WNOHANG) != 0);
}

Napi::Value CreateHeartbeat(const Napi::CallbackInfo& info) {
  return Napi::Number::New(info.Env(), Checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd").Release());
}

void WindHeartbeat(const Napi::CallbackInfo& info) {
  const double seconds = info[1].As<Napi::Number>();
  itimerspec expiry{};
  expiry.it_value.tv_sec = seconds;
  expiry.it_value.tv_nsec = (seconds - expiry.it_value.tv_sec) * 1e9;
  timerfd_settime(info[0].As<Napi::Number>(), 0, &expiry, nullptr);
}

Napi::Value GroupMembers(const Napi::CallbackInfo& info) {
  const pid_t session = info[0].As<Napi::Number>();
  const pid_t group = info[1].As<Napi::Number>();
  Napi::Array members = Napi::Array::New(info.Env());
  for (pid_t pid : ListNumbered("/proc")) {
    if (getsid(pid) == session && getpgid(pid) == group) members[members.Length()] = pid;
  }
  return members;
}

Napi::Value Descendants(const Napi::CallbackInfo& info) {
  Napi::Array pids = Napi::Array::New(info.Env());
  for (pid_t pid : DescendantsOf(info[0].As<Napi::Number>())) pids[pids.Length()] = pid;
  return pids;
}

const Exports kExports([](Napi::Env env, Napi::Object exports) {
  exports["spawnSupervisor"] = Napi::Function::New(env, SpawnSupervisor);
  exports["connectSupervisor"] = Napi::Function::New(env, ConnectSupervisor);
  exports["reapSupervisor"] = Napi::Function::New(env, ReapSupervisor);
  exports["createHeartbeat"] = Napi::Function::New(env, CreateHeartbeat);
  exports["windHeartbeat"] = Napi::Function::New(env, WindHeartbeat);
  exports["groupMembers"] = Napi::Function::New(env, GroupMembers);
  exports["descendants"] = Napi::Function::New(env, Descendants);
});

}  // namespace
}  // namespace fairwarp
