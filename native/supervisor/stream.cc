#include "supervisor/stream.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdio>

#include "common/clock.h"
#include "common/files.h"

namespace fairwarp {
namespace {

constexpr int64_t kUnconfirmedLimitBytes = 1024 * 1024;
// How long a client that may return is waited for. src/cli/attend/follow.ts keeps trying for as long.
constexpr double kPatienceSeconds = 600;
constexpr double kEndOfFileIntervalSeconds = 0.2;
// CONT would undo a pause, so a client cannot send just any signal.
constexpr int kPassedSignals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

std::vector<int64_t> NumbersOf(const Frame& frame) {
  std::vector<int64_t> numbers = ParseNumbers(frame.payload);
  numbers.resize(3);
  return numbers;
}

}  // namespace

Stream::Stream(const Launch& launch) : launch_(launch), backlog_(launch.terminal.has_value()) {}

Stream::~Stream() {
  if (listener_) unlink(launch_.stream_path.c_str());
}

bool Stream::Listen() {
  const std::string& path = launch_.stream_path;
  const size_t slash = path.rfind('/');
  const Fd folder(open(path.substr(0, slash).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!folder || !listener) return false;
  // The path goes through the folder's descriptor, because a socket's path may have only 107 bytes. Our umask keeps
  // other users out.
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d%s", folder.get(), path.c_str() + slash);
  unlink(path.c_str());
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return false;
  listener_ = std::move(listener);
  if (launch_.owner && chown(path.c_str(), launch_.owner->uid, -1) != 0) return false;
  if (listen(listener_.get(), SOMAXCONN) != 0) return false;
  if (launch_.awaits_client) {
    client_.emplace();
    give_up_at_ = ClockSeconds() + kPatienceSeconds;
  }
  return true;
}

void Stream::Join(Fd job_input, const Terminal* terminal) {
  input_.Open(std::move(job_input));
  terminal_ = terminal;
}

void Stream::Write(FrameKind stream, std::string_view bytes) {
  if (!listener_) return;
  backlog_.Append(stream, bytes);
  SendWhatIsDue();
}

bool Stream::IsFull() const {
  return client_ && backlog_.end_offset() - client_->taken_offset >= kUnconfirmedLimitBytes;
}

Stream::Events Stream::Awaited() const {
  return {link_.Awaited(), newcomer_.Awaited(), pollfd{listener_.get(), POLLIN, 0}, input_.Awaited()};
}

void Stream::OnReady(const Events& events, double now) {
  const auto& [link, newcomer, listener, input] = events;
  if (link.revents) {
    link_.Flush();
    link_.Receive();
    HearClient(now);
  }
  if (newcomer.revents) HearNewcomer(now);
  if (listener.revents) {
    // This drops any earlier connection that has not yet said hello. Its client then tries again.
    newcomer_ = StreamLink(Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)));
    HearNewcomer(now);
  }
  if (input.revents) input_.Write();
  if (now >= give_up_at_) DropClient();
  if (now >= next_end_of_file_at_) {
    // A terminal's input cannot be closed by itself, so each later read is answered with Ctrl-D.
    if (input_.empty()) terminal_->TypeEndOfFile();
    next_end_of_file_at_ = now + kEndOfFileIntervalSeconds;
  }
  SendWhatIsDue();
}

void Stream::Finish(int exit_code) {
  exit_code_ = exit_code;
  SendWhatIsDue();
}

void Stream::HearNewcomer(double now) {
  newcomer_.Receive();
  const std::optional<Frame> frame = newcomer_.Next();
  if (!frame) return;
  const std::vector<int64_t> numbers = NumbersOf(*frame);
  const int64_t id = numbers[0];
  if (frame->kind == FrameKind::kLeave && client_ && (client_->id == id || client_->id == 0)) DropClient();
  if (frame->kind == FrameKind::kHello && id > 0) {
    const int64_t offset = numbers[2];
    if (offset >= 0 && id != latest_id_) {
      newcomer_.Send(FrameKind::kDisplaced, "");
    } else {
      // A client that loses its connection to this one comes back, and is then told that it was displaced.
      link_ = std::move(newcomer_);
      Welcome(id, numbers[1], offset);
      HearClient(now);
    }
  }
  newcomer_ = {};
}

// `offset` is how much output the client has, or negative if it has never been welcomed.
void Stream::Welcome(int64_t id, bool may_return, int64_t offset) {
  if (offset < 0 && client_ && client_->id == 0) offset = 0;
  if (offset < 0 && client_ && client_->id == id && !terminal_) offset = client_->taken_offset;
  if (offset < 0) {
    offset = backlog_.end_offset();
    backlog_.Release(offset);
    if (terminal_) link_.Send(FrameKind::kReplay, backlog_.Replay());
  }
  offset = std::clamp(offset, backlog_.start_offset(), backlog_.end_offset());
  input_.Rewind(id == latest_id_ ? input_.taken_bytes() : 0);
  latest_id_ = id;
  client_ = Client{id, may_return, offset, offset, input_.taken_bytes()};
  give_up_at_ = next_end_of_file_at_ = INFINITY;
  link_.Send(FrameKind::kWelcome, std::to_string(offset) + " " + std::to_string(input_.taken_bytes()));
}

void Stream::HearClient(double now) {
  while (const std::optional<Frame> frame = link_.Next()) Obey(*frame, now);
  if (link_.open() || !client_) return;
  link_ = {};
  give_up_at_ = now + kPatienceSeconds;
  if (!client_->may_return) DropClient();
}

void Stream::Obey(const Frame& frame, double now) {
  if (frame.kind == FrameKind::kInput) {
    if (!input_.Add(frame.payload)) DropClient();
    return;
  }
  const std::vector<int64_t> numbers = NumbersOf(frame);
  if (frame.kind == FrameKind::kTaken) {
    client_->taken_offset = std::clamp(numbers[0], client_->taken_offset, client_->sent_offset);
  }
  if (frame.kind == FrameKind::kInputEnd && terminal_) next_end_of_file_at_ = now + kEndOfFileIntervalSeconds;
  if (frame.kind == FrameKind::kInputEnd && !terminal_) input_.End();
  if (frame.kind == FrameKind::kResize && terminal_) {
    terminal_->Resize({static_cast<uint16_t>(numbers[0]), static_cast<uint16_t>(numbers[1])});
  }
  if (frame.kind == FrameKind::kSignal) Signal(numbers[0]);
  if (frame.kind == FrameKind::kLeave) DropClient();
}

void Stream::Signal(int64_t signal) const {
  if (tree_ && std::count(std::begin(kPassedSignals), std::end(kPassedSignals), signal)) tree_->SignalGroup(signal);
}

// The job runs on into its log. A terminal waits for the next client, and a pipe has no more input to give.
void Stream::DropClient() {
  client_.reset();
  link_ = {};
  give_up_at_ = next_end_of_file_at_ = INFINITY;
  if (!terminal_) input_.End();
}

void Stream::SendWhatIsDue() {
  backlog_.Release(client_ ? client_->taken_offset : backlog_.end_offset());
  if (!link_.open()) return;
  while (!link_.HasUnsent() && client_->sent_offset < backlog_.end_offset()) {
    const Frame frame = backlog_.From(client_->sent_offset);
    link_.Send(frame.kind, frame.payload);
    client_->sent_offset += frame.payload.size();
  }
  if (link_.HasUnsent()) return;
  // Input is confirmed in batches, so that a key wakes the client only for its echo.
  constexpr int64_t kConfirmEveryBytes = 16 * 1024;
  if (input_.taken_bytes() - client_->reported_input_bytes >= (exit_code_ ? 1 : kConfirmEveryBytes)) {
    client_->reported_input_bytes = input_.taken_bytes();
    link_.Send(FrameKind::kTaken, std::to_string(input_.taken_bytes()));
  }
  if (exit_code_ && !std::exchange(client_->told_of_exit, true))
    link_.Send(FrameKind::kExit, std::to_string(*exit_code_));
}

}  // namespace fairwarp
