// FAIRWARP_PROGRESS: a named pipe on which any program reports its work, a line at a time.
//
// The supervisor reads it, because it lives as long as the job does: a writer is then never blocked or killed by the
// daemon's absence, and nothing piles up. A job is paced by keeping the pipe full, so that its next write waits.
#pragma once

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include <algorithm>
#include <string>
#include <thread>

#include "channel/progress_lines.h"
#include "channel/shared_memory.h"
#include "common/fd.h"

namespace fairwarp {

class ProgressPipe {
 public:
  // Call before the job starts. It does nothing for a run that has no channel.
  explicit ProgressPipe(const std::string& run_directory)
      : channel_(open((run_directory + '/' + kChannelFile).c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW)) {
    const std::string path = run_directory + '/' + kProgressFile;
    struct stat channel {};
    if (fstat(channel_.get(), &channel) != 0 || mkfifo(path.c_str(), 0600) != 0) return;
    // Open for writing too, so that it never reads as ended and can be filled.
    pipe_ = Fd(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
    if (fchown(pipe_.get(), channel.st_uid, -1) == 0 && fchmod(pipe_.get(), 0600) == 0) {
      stop_ = Fd(eventfd(0, EFD_CLOEXEC));
    }
  }

  ProgressPipe(const ProgressPipe&) = delete;
  ~ProgressPipe() { Finish(); }

  // Starts the reading thread, which takes no signals. Call it after forking the job.
  void Start() {
    if (stop_.get() < 0) return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      thread_ = std::thread([this] { Serve(); });
    } catch (const std::exception&) {
      // Out of threads. The job matters more than its progress.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  // Counts the last lines. Call it when the job has ended, before reporting that it has.
  void Finish() {
    if (!thread_.joinable()) return;
    eventfd_write(stop_.get(), 1);
    thread_.join();
    Drain();
    Publish();
  }

 private:
  static constexpr int kRoomyBytes = 64 * 1024;
  static constexpr int64_t kRecheckNs = 50 * kMillisecond;
  static constexpr int64_t kCatchUpNs = 10 * kMillisecond;
  static constexpr int64_t kCountEveryNs = 10 * kMillisecond;
  // A job that reports very often is read in batches, to keep the cost down.
  static constexpr int64_t kBatchNs = 2 * kMillisecond;

  void Serve() {
    while (WaitForLine()) {
      // Reading the filler of a held pipe lets the writer in.
      const double units = Drain();
      if (units == 0 && narrow_) continue;
      const Control control = ReadControl();
      const bool paced = control.sleep_ns > 0 || control.interval_ns > 0;
      if (paced != narrow_ && fcntl(pipe_.get(), F_SETPIPE_SZ, paced ? 1 : kRoomyBytes) >= 0) narrow_ = paced;
      if (paced) {
        Pace(units, control);
      } else {
        unpaused_units_ = 0;
        Publish();
        Pause(kBatchNs);
      }
    }
  }

  void Pace(double units, const Control& control) {
    const int64_t now_ns = NowNs();
    // A held writer cannot be seen to arrive, so a pause can only start when its work is expected to end. Every
    // other line is let through to time that work, and the next waits out the pauses of both.
    const bool timing_work = control.sleep_ns > 0 && unpaused_units_ == 0;
    const int64_t work_ns = control.sleep_ns > 0 ? std::min(now_ns - line_at_ns_, kControlLifeNs) : 0;
    unpaused_units_ += units;
    line_at_ns_ = now_ns;
    if (!timing_work) {
      Hold(unpaused_units_, now_ns + work_ns);
      unpaused_units_ = 0;
    }
    Publish();
  }

  // Keeps the pipe full until `units` have been paid for. The controls may change or lapse meanwhile.
  void Hold(double units, int64_t work_ends_ns) {
    const int64_t began_ns = NowNs();
    bool plugged = false;
    for (;;) {
      const Control control = ReadControl();
      const int64_t now_ns = NowNs();
      const double after_pause_ns = control.sleep_ns > 0 ? work_ends_ns + units * control.sleep_ns : 0;
      const double due_ns = std::max(after_pause_ns, released_at_ns_ + units * control.interval_ns);
      if (due_ns <= now_ns) {
        released_at_ns_ = std::max<int64_t>(due_ns, now_ns - kCatchUpNs);
        break;
      }
      if (!plugged) Plug();
      plugged = true;
      // A quick writer gets many lines in before it is held. Counting them as they are paid for keeps its rate steady.
      const double unpaid_units = (units - 1) * (due_ns - now_ns) / (due_ns - began_ns);
      Publish(unpaid_units);
      if (!Pause(std::min<double>(due_ns - now_ns, unpaid_units > 0 ? kCountEveryNs : kRecheckNs))) break;
      totals_.slept_ns += std::max<int64_t>(0, NowNs() - std::max(now_ns, work_ends_ns));
    }
  }

  // Fills the pipe's one page with zero bytes, which the parser skips.
  void Plug() {
    static constexpr char kFiller[PIPE_BUF] = {};
    for (size_t size = sizeof kFiller; size > 0;) {
      if (write(pipe_.get(), kFiller, size) < 0) size /= 2;
    }
  }

  // Reads at most one pipeful, and returns the units in it.
  double Drain() {
    char bytes[kRoomyBytes];
    const ssize_t size = read(pipe_.get(), bytes, sizeof bytes);
    const double units = size > 0 ? lines_.Count({bytes, static_cast<size_t>(size)}) : 0;
    read_units_ += units;
    return units;
  }

  // No pacing once the daemon has gone quiet, or when the job is paced by its frames.
  Control ReadControl() const {
    Summary summary{};
    const bool readable = pread(channel_.get(), &summary, sizeof summary, 0) == sizeof summary;
    const bool applies = IsInForce(summary.control.valid_until_ns, NowNs()) && summary.totals.units[kFrames] == 0;
    return readable && applies ? summary.control : Control{};
  }

  void Publish(double unpaid_units = 0) {
    const double micro_units = std::min((read_units_ - std::max(0.0, unpaid_units)) * 1e6 + 0.5, 9e18);
    totals_.micro_units = std::max<double>(totals_.micro_units, micro_units);
    [[maybe_unused]] const ssize_t written =
        pwrite(channel_.get(), &totals_, sizeof totals_, offsetof(Summary, progress));
  }

  // These two return false when it is time to stop.
  bool WaitForLine() const {
    pollfd watched[] = {{stop_.get(), POLLIN, 0}, {pipe_.get(), POLLIN, 0}};
    poll(watched, 2, -1);
    return watched[0].revents == 0;
  }

  bool Pause(int64_t ns) const {
    pollfd watched = {stop_.get(), POLLIN, 0};
    const timespec timeout = ToTimespec(ns);
    return ppoll(&watched, 1, &timeout, nullptr) <= 0;
  }

  Fd channel_;
  Fd pipe_;
  Fd stop_;
  std::thread thread_;
  ProgressLines lines_;
  ProgressTotals totals_{};
  bool narrow_ = false;
  double read_units_ = 0;
  double unpaused_units_ = 0;
  int64_t line_at_ns_ = 0;
  int64_t released_at_ns_ = 0;
};

}  // namespace fairwarp
