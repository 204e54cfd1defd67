// gpu-job [--option=value…] [memory step…]: a driver-API program for the double. double.ts describes the options.
// Each process prints a line of JSON for each memory step, and one when it ends.
#include <cuda.h>
#include <getopt.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <map>
#include <optional>
#include <thread>
#include <vector>

#include "job_memory.h"
#include "lengths.h"
#include "machine.h"

extern "C" decltype(cuLaunchKernel) cuLaunchKernel_ptsz;

namespace gpu_double {
namespace {

constexpr char kPtx[] =
    ".visible .entry _Z4workx(.param .u64 ns) {} .visible .entry _Z23ncclDevKernel_AllReducexii() {}";

enum Way { kPlain, kEx, kCooperative, kPerThread, kMultiDevice };

std::map<std::string, double> options = {{"kernelSeconds", 0.001},
                                         {"kernels", 1},
                                         {"cpuSeconds", 0},
                                         {"pauseSeconds", 0},
                                         {"copyBytes", 0},
                                         {"units", 1e18},
                                         {"seconds", 1e9},
                                         {"lingerSeconds", 0},
                                         {"processes", 1},
                                         {"threads", 1},
                                         {"syncEvery", 1},
                                         {"overlap", 0},
                                         {"graph", 0},
                                         {"recapture", 0},
                                         {"spin", 0},
                                         {"progress", 0},
                                         {"fork", 0},
                                         {"launch", kPlain},
                                         {"lengths", 0},
                                         {"collectiveSeconds", 0},
                                         {"rankProcesses", 0},
                                         {"stragglerSeconds", 0},
                                         {"timed", 0}};
const int32_t communicator = getpid();
int32_t ranks = 1;
std::atomic<int64_t> units_done{0}, launches{0}, launching_ns{0}, longest_timed_ns{0};

int64_t OptionNs(const char* name) { return options.at(name) * kSecond; }

#define MUST(call) Must(call, #call)
void Must(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "gpu-job: error %d from %s\n", result, call);
  _exit(1);
}

void UseDevice(int device) {
  CUcontext context;
  MUST(cuDevicePrimaryCtxSetFlags(device, options.at("spin") ? CU_CTX_SCHED_SPIN : CU_CTX_SCHED_BLOCKING_SYNC));
  MUST(cuDevicePrimaryCtxRetain(&context, device));
  MUST(cuCtxSetCurrent(context));
}

void Compute(int64_t cpu_ns) {
  if (cpu_ns == 0) return;
  for (const int64_t until_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
       ReadClockNs(CLOCK_THREAD_CPUTIME_ID) < until_ns;) {
    for (volatile int turn = 0; turn < 2000; turn = turn + 1) {
    }
  }
}

class Worker {
 public:
  explicit Worker(int device) : random_(device + 1) {
    CUmodule module;
    UseDevice(device);
    MUST(cuModuleLoadData(&module, kPtx));
    MUST(cuModuleGetFunction(&function_, module, "_Z4workx"));
    MUST(cuModuleGetFunction(&collective_, module, "_Z23ncclDevKernel_AllReducexii"));
    if (way_ != kPerThread) MUST(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
    if (device == 0) straggler_ns_ = OptionNs("stragglerSeconds");
    if (!options.at("timed")) return;
    MUST(cuEventCreate(&start_, CU_EVENT_DEFAULT));
    MUST(cuEventCreate(&end_, CU_EVENT_DEFAULT));
  }

  void Run(int progress_fd) {
    const int64_t cpu_ns = OptionNs("cpuSeconds"), pause_ns = OptionNs("pauseSeconds");
    const int64_t until_ns = NowNs() + OptionNs("seconds"), units = options.at("units");
    const int64_t sync_every = options.at("syncEvery"), copy_bytes = options.at("copyBytes");
    const bool overlap = options.at("overlap"), graph = options.at("graph"), recapture = options.at("recapture");
    for (int64_t unit = 1; unit <= units && NowNs() < until_ns; ++unit) {
      if (!overlap) Compute(cpu_ns);
      if (graph && (unit == 1 || recapture)) Capture();
      const int64_t before_ns = NowNs();
      if (start_) MUST(cuEventRecord(start_, stream_));
      graph ? MUST(cuGraphLaunch(graph_, stream_)) : LaunchKernels();
      if (start_) TimeUnit();
      launching_ns += NowNs() - before_ns;
      launches += graph ? 1 : kernels_;
      if (overlap) Compute(cpu_ns);
      if (sync_every > 0 && unit % sync_every == 0) MUST(cuStreamSynchronize(stream_));
      if (copy_bytes > 0) MUST(cuMemcpyHtoD(0, nullptr, copy_bytes));
      if (progress_fd >= 0 && write(progress_fd, "1\n", 2) != 2) Misuse("cannot report progress");
      ++units_done;
      if (pause_ns + straggler_ns_ > 0) SleepNs(pause_ns + straggler_ns_);
    }
    MUST(cuStreamSynchronize(stream_));
  }

 private:
  void LaunchKernels() {
    for (int kernel = 0; kernel < kernels_; ++kernel) MUST(Launch());
    if (collective_ns_ == 0) return;
    void* arguments[] = {&collective_ns_, const_cast<int32_t*>(&communicator), &ranks};
    const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream_, nullptr, 0};
    MUST(cuLaunchKernelEx(&config, collective_, arguments, nullptr));
  }

  // As an autotuner times a candidate.
  void TimeUnit() {
    float milliseconds = 0;
    MUST(cuEventRecord(end_, stream_));
    MUST(cuEventSynchronize(end_));
    MUST(cuEventElapsedTime(&milliseconds, start_, end_));
    longest_timed_ns = std::max<int64_t>(longest_timed_ns, milliseconds * kMillisecond);
  }

  CUresult Launch() {
    int64_t length_ns = LengthNs(lengths_, kernel_ns_, launched_++, random_);
    void* arguments[] = {&length_ns};
    if (way_ == kPlain) return cuLaunchKernel(function_, 1, 1, 1, 1, 1, 1, 0, stream_, arguments, nullptr);
    if (way_ == kPerThread) return cuLaunchKernel_ptsz(function_, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
    if (way_ == kCooperative) return cuLaunchCooperativeKernel(function_, 1, 1, 1, 1, 1, 1, 0, stream_, arguments);
    const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream_, nullptr, 0};
    if (way_ == kEx) return cuLaunchKernelEx(&config, function_, arguments, nullptr);
    CUDA_LAUNCH_PARAMS launch = {function_, 1, 1, 1, 1, 1, 1, 0, stream_, arguments};
    return cuLaunchCooperativeKernelMultiDevice(&launch, 1, 0);
  }

  void Capture() {
    CUgraph graph;
    MUST(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
    LaunchKernels();
    MUST(cuStreamEndCapture(stream_, &graph));
    MUST(cuGraphInstantiateWithFlags(&graph_, graph, 0));
  }

  const Way way_ = static_cast<Way>(options.at("launch"));
  const int kernels_ = options.at("kernels");
  const Lengths lengths_ = static_cast<Lengths>(options.at("lengths"));
  const int64_t kernel_ns_ = OptionNs("kernelSeconds");
  int64_t collective_ns_ = OptionNs("collectiveSeconds");
  int64_t straggler_ns_ = 0;
  uint64_t launched_ = 0;
  std::minstd_rand random_;
  CUfunction function_ = nullptr, collective_ = nullptr;
  CUevent start_ = nullptr, end_ = nullptr;
  CUstream stream_ = nullptr;
  CUgraphExec graph_ = nullptr;
};

// Returns true in the child, which ends with its parent.
bool Fork() {
  const pid_t parent = getpid(), child = fork();
  if (child < 0) Misuse("cannot fork");
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) _exit(1);
  return child == 0;
}

bool ChildrenSucceeded() {
  bool succeeded = true;
  for (int status; wait(&status) > 0;) succeeded &= status == 0;
  return succeeded;
}

// A process that has a rank keeps to that device, and one that has none uses them all.
void RunProcess(const std::vector<std::string>& memory_steps, std::optional<int> rank) {
  MUST(cuInit(0));
  MUST(cuDeviceGetCount(&ranks));
  const int devices = rank ? 1 : ranks;
  UseDevice(rank.value_or(0));
  RunMemorySteps(memory_steps);
  // As a data loader's worker does: it cannot use CUDA, and it leaves through the parent's exit handlers.
  if (options.at("fork") && Fork()) std::exit(cuCtxSynchronize() == CUDA_ERROR_NOT_INITIALIZED ? 0 : 1);

  const char* progress_path = options.at("progress") ? std::getenv("FAIRWARP_PROGRESS") : nullptr;
  const int progress_fd = progress_path ? open(progress_path, O_WRONLY | O_APPEND) : -1;
  const int64_t started_ns = NowNs();
  std::vector<std::thread> threads;
  for (int thread = 0; thread < devices * options.at("threads"); ++thread) {
    threads.emplace_back([=] { Worker(rank.value_or(thread % devices)).Run(progress_fd); });
  }
  for (std::thread& thread : threads) thread.join();
  std::printf(
      "{\"units\":%ld,\"seconds\":%.6f,\"launches\":%ld,\"launchingSeconds\":%.9f,\"longestTimedSeconds\":%.6f}\n",
      units_done.load(), (NowNs() - started_ns) / 1e9, launches.load(), launching_ns / 1e9, longest_timed_ns / 1e9);
  std::fflush(stdout);
  SleepNs(OptionNs("lingerSeconds"));
}

}  // namespace
}  // namespace gpu_double

int main(int count, char** arguments) {
  using namespace gpu_double;
  std::vector<option> known;
  for (const auto& [name, value] : options) known.push_back({name.c_str(), required_argument, nullptr, 0});
  known.push_back({});
  for (int index, found; (found = getopt_long(count, arguments, "", known.data(), &index)) != -1;) {
    if (found != 0) return 2;
    options[known[index].name] = std::atof(optarg);
  }
  int process = 1;
  const int processes = options.at("processes");
  while (process < processes && !Fork()) ++process;
  const auto rank = options.at("rankProcesses") ? std::optional(process % processes) : std::nullopt;
  RunProcess({arguments + optind, arguments + count}, rank);
  return ChildrenSucceeded() ? 0 : 1;
}
