// The built-in GPU workload of `fairwarp demo` and `compare --live`. It repeats a unit of work until it is killed, and
// reports each on FAIRWARP_PROGRESS.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cmath>
#include <map>
#include <system_error>
#include <thread>

#include "tools/gpu.h"

namespace fairwarp {
namespace {

constexpr char kUsage[] =
    "usage: fairwarp-gpu-load --gpu SECONDS [--cpu SECONDS] [--threads N] [--processes N] [--max-rate R] "
    "[--alternate] [--spin]";
constexpr double kLongestKernelSeconds = 0.02;
constexpr double kMostWorkers = 4096;
// A paced workload makes up for this much lateness, as a service with a short queue of requests would.
constexpr double kCatchUpSeconds = 0.05;

struct Options {
  double gpu_seconds = 0, cpu_seconds = 0, threads = 1, processes = 1, max_rate = 0;
  bool alternates = false, spins = false;
};

[[noreturn]] void RefuseUsage() {
  std::fprintf(stderr, "%s\n", kUsage);
  std::exit(2);
}

Options ReadOptions(char** words) {
  Options options;
  const std::map<std::string, bool*> switches = {{"--alternate", &options.alternates}, {"--spin", &options.spins}};
  const std::map<std::string, double*> numbers = {{"--gpu", &options.gpu_seconds},
                                                  {"--cpu", &options.cpu_seconds},
                                                  {"--threads", &options.threads},
                                                  {"--processes", &options.processes},
                                                  {"--max-rate", &options.max_rate}};
  for (; *words; ++words) {
    if (switches.count(*words)) {
      *switches.at(*words) = true;
      continue;
    }
    if (!numbers.count(*words) || !words[1]) RefuseUsage();
    double& number = *numbers.at(*words);
    char* end = nullptr;
    number = std::strtod(*++words, &end);
    if (end == *words || *end || !(number >= 0 && number <= 1e9)) RefuseUsage();
  }
  const auto [fewest, most] = std::minmax(options.threads, options.processes);
  if (options.gpu_seconds == 0 || fewest < 1 || most > kMostWorkers) RefuseUsage();
  return options;
}

// All of the processes end when one does.
void ForkCopies(int processes) {
  const pid_t first = getpid();
  signal(SIGCHLD, [](int) { _exit(1); });
  for (int process = 1; process < processes; ++process) {
    const pid_t child = fork();
    if (child < 0) Fail("fairwarp-gpu-load: cannot start that many processes");
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != first) _exit(1);
    return;
  }
}

// Threads that divide each unit's CPU time between them.
class CpuStage {
 public:
  CpuStage(double seconds, int threads) : seconds_each_(seconds / threads) {
    pthread_barrier_init(&barrier_, nullptr, threads);
    for (int thread = 1; thread < threads; ++thread) {
      std::thread([this] {
        for (;;) Run();
      }).detach();
    }
  }

  void Run() {
    pthread_barrier_wait(&barrier_);
    for (const double until = ThreadSeconds() + seconds_each_; ThreadSeconds() < until;) {
    }
    pthread_barrier_wait(&barrier_);
  }

 private:
  static double ThreadSeconds() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
  }

  const double seconds_each_;
  pthread_barrier_t barrier_;
};

[[noreturn]] void Run(const Options& options) {
  ForkCopies(options.processes);
  Gpu gpu(options.spins);
  gpu.Calibrate();
  CpuStage cpu(options.cpu_seconds, std::ceil(options.threads / options.processes));
  const char* progress_path = std::getenv("FAIRWARP_PROGRESS");
  int progress = progress_path ? open(progress_path, O_WRONLY | O_CLOEXEC) : -1;
  const int kernels = std::min(std::ceil(options.gpu_seconds / kLongestKernelSeconds), 1e6);

  for (double due = NowSeconds();;) {
    cpu.Run();
    if (!options.alternates) gpu.Wait();
    for (int kernel = 0; kernel < kernels; ++kernel) gpu.Launch(options.gpu_seconds / kernels);
    if (options.alternates) gpu.Wait();
    if (progress >= 0 && write(progress, "1\n", 2) < 0) progress = -1;
    if (options.max_rate == 0) continue;
    due = std::max(due + options.processes / options.max_rate, NowSeconds() - kCatchUpSeconds);
    std::this_thread::sleep_for(std::chrono::duration<double>(due - NowSeconds()));
  }
}

}  // namespace
}  // namespace fairwarp

int main(int, char** argv) try {
  fairwarp::Run(fairwarp::ReadOptions(argv + 1));
} catch (const std::system_error& error) {
  fairwarp::Fail(std::string("fairwarp-gpu-load: cannot start that many threads: ") + error.what());
}
