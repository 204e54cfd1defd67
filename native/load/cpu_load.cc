// The built-in CPU workload of `fairwarp compare --live`: fairwarp-cpu-load CPU_SECONDS THREADS [MAX_RATE]
//
// Its threads spend CPU_SECONDS of real CPU time between them on each unit of work, until it is killed. Each unit is
// reported on FAIRWARP_PROGRESS, and while that write is held, or MAX_RATE says to wait, every thread rests.
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr double kLongestSliceSeconds = 0.002;
// A paced workload makes up for this much lateness, as a service with a short queue of requests would.
constexpr Seconds kCatchUp{0.05};

double ThreadCpuSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

class Work {
 public:
  Work(double unit_seconds, int threads, double max_rate)
      : unit_seconds_(unit_seconds),
        slice_seconds_(std::min(unit_seconds / threads, kLongestSliceSeconds)),
        interval_(max_rate > 0 ? 1 / max_rate : 0) {
    if (const char* path = std::getenv("FAIRWARP_PROGRESS")) progress_ = open(path, O_WRONLY | O_CLOEXEC);
  }

  [[noreturn]] void Run() {
    for (double counted = ThreadCpuSeconds();;) {
      double now = counted;
      while (now - counted < slice_seconds_) now = ThreadCpuSeconds();
      Add(now - counted);
      counted = now;
    }
  }

 private:
  void Add(double seconds) {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (spent_seconds_ += seconds; spent_seconds_ >= unit_seconds_; spent_seconds_ -= unit_seconds_) {
      if (progress_ >= 0 && write(progress_, "1\n", 2) < 0) progress_ = -1;
      if (interval_.count() == 0) continue;
      due_ = std::max<Seconds>(due_ + interval_, Clock::now().time_since_epoch() - kCatchUp);
      std::this_thread::sleep_for(due_ - Clock::now().time_since_epoch());
    }
  }

  const double unit_seconds_;
  const double slice_seconds_;
  const Seconds interval_;
  int progress_ = -1;
  std::mutex mutex_;
  double spent_seconds_ = 0;
  Seconds due_ = Clock::now().time_since_epoch();
};

}  // namespace

int main(int argc, char** argv) {
  const double unit_seconds = argc > 2 ? std::atof(argv[1]) : 0;
  const int threads = argc > 2 ? std::atoi(argv[2]) : 0;
  if (!(unit_seconds > 0) || threads < 1 || argc > 4) {
    std::fputs("usage: fairwarp-cpu-load CPU_SECONDS THREADS [MAX_RATE]\n", stderr);
    return 2;
  }
  Work work(unit_seconds, threads, argc > 3 ? std::atof(argv[3]) : 0);
  try {
    for (int thread = 1; thread < threads; thread++) std::thread([&work] { work.Run(); }).detach();
  } catch (const std::system_error& error) {
    std::fprintf(stderr, "fairwarp-cpu-load: cannot start %d threads: %s\n", threads, error.what());
    _exit(1);
  }
  work.Run();
}
