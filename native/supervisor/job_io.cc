#include "supervisor/job_io.h"

#include <fcntl.h>
#include <signal.h>

#include <algorithm>

#include "common/clock.h"
#include "common/descriptors.h"

namespace fairwarp {
namespace {

constexpr double kShellCheckSeconds = 0.1;

Fd Duplicate(const Fd& fd) { return Fd(fcntl(fd.get(), F_DUPFD_CLOEXEC, 0)); }

// Only the supervisor's end is made non-blocking. Both ends are empty on failure.
struct Pipe {
  explicit Pipe(bool into_job) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return;
    own_end.Reset(ends[into_job]);
    job_end.Reset(ends[!into_job]);
    fcntl(own_end.get(), F_SETFL, O_NONBLOCK);
  }

  Fd own_end;
  Fd job_end;
};

Fd PipeInto(Output& output) {
  Pipe pipe(/*into_job=*/false);
  output.Open(std::move(pipe.own_end));
  return std::move(pipe.job_end);
}

}  // namespace

JobIo::JobIo(const Launch& launch)
    : launch_(launch),
      log_(launch.log_directory, launch.log_limit_bytes),
      stream_(launch),
      stdout_(log_, stream_, FrameKind::kStdout, Fd(launch.attached ? kAttachedStdoutFd : -1)),
      stderr_(log_, stream_, FrameKind::kStderr, Fd(launch.attached ? kAttachedStderrFd : -1)) {}

std::optional<StandardStreams> JobIo::Open() {
  const bool has_stream = !launch_.stream_path.empty();
  if (has_stream && !stream_.Listen()) return std::nullopt;
  StandardStreams streams;
  auto& [input, output, error] = streams;
  if (launch_.terminal) {
    if (!terminal_.emplace().Open(*launch_.terminal, launch_.owner)) return std::nullopt;
    stream_.Join(terminal_->OwnEnd(), &*terminal_);
    stdout_.Open(terminal_->OwnEnd());
    for (Fd& stream : streams) stream = terminal_->JobEnd();
  } else if (has_stream) {
    Pipe pipe(/*into_job=*/true);
    stream_.Join(std::move(pipe.own_end), nullptr);
    streams = {std::move(pipe.job_end), PipeInto(stdout_), PipeInto(stderr_)};
  } else if (launch_.attached) {
    streams = {Fd(fcntl(kAttachedStdinFd, F_DUPFD_CLOEXEC, 0)), PipeInto(stdout_), PipeInto(stderr_)};
  } else {
    input.Reset(open("/dev/null", O_RDWR | O_CLOEXEC));
    // No client needs the two outputs apart, and a single pipe keeps them in order.
    output = PipeInto(stdout_);
    error = Duplicate(output);
  }
  if (!input || !output || !error) return std::nullopt;
  return streams;
}

void JobIo::set_tree(const JobTree* tree) {
  tree_ = tree;
  stream_.set_tree(tree);
}

void JobIo::OnTerminating() {
  if (terminal_) next_shell_check_at_ = ClockSeconds() + kShellCheckSeconds;
}

void JobIo::Await(pollfd* events) const {
  events[0] = stdout_.Awaited();
  events[1] = stderr_.Awaited();
  const Stream::Events stream_events = stream_.Awaited();
  std::copy(stream_events.begin(), stream_events.end(), events + 2);
}

void JobIo::OnReady(const pollfd* events, double now) {
  if (events[0].revents) stdout_.OnReady();
  if (events[1].revents) stderr_.OnReady();
  Stream::Events stream_events;
  std::copy_n(events + 2, stream_events.size(), stream_events.begin());
  stream_.OnReady(stream_events, now);
  if (now >= next_shell_check_at_) {
    // The shell gets HUP only once it is idle, because it would pass that on to commands that may be saving their work.
    const bool hangs_up = IsIdleShell(tree_->leader());
    if (hangs_up) tree_->SignalLeader(SIGHUP);
    next_shell_check_at_ = hangs_up ? INFINITY : now + kShellCheckSeconds;
  }
}

void JobIo::Drain() {
  stdout_.Drain();
  stderr_.Drain();
}

void JobIo::Finish(int exit_code) {
  while (stdout_.HasUnsent() || stderr_.HasUnsent()) {
    pollfd readers[] = {stdout_.Awaited(), stderr_.Awaited()};
    poll(readers, 2, -1);
    if (readers[0].revents) stdout_.OnReady();
    if (readers[1].revents) stderr_.OnReady();
  }
  stream_.Finish(exit_code);
  while (stream_.HasClient()) {
    Stream::Events events = stream_.Awaited();
    poll(events.data(), events.size(), MillisecondsUntil(stream_.DueAt()));
    stream_.OnReady(events, ClockSeconds());
  }
}

}  // namespace fairwarp
