// gpu-job [--option=value…] [memory step…]: a driver-API program for the double. double.ts describes the options.
// Each process prints a line of JSON for each memory step, and one when it ends.
#include <cuda.h>
#include <getopt.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <map>
#include <thread>
#include <vector>

#include "job_memory.h"
#include "machine.h"

extern "C" decltype(cuLaunchKernel) cuLaunchKernel_ptsz;

namespace gpu_double {
namespace {

constexpr char kPtx[] = ".visible .entry _Z4workx(.param .u64 ns) {}";

enum Way { kPlain, kEx, kCooperative, kPerThread, kMultiDevice };

std::map<std::string, double> options = {
    {"kernelSeconds", 0.001}, {"kernels", 1},   {"cpuSeconds", 0},    {"pauseSeconds", 0}, {"copyBytes", 0},
    {"units", 1e18},          {"seconds", 1e9}, {"lingerSeconds", 0}, {"processes", 1},    {"threads", 1},
    {"syncEvery", 1},         {"overlap", 0},   {"graph", 0},         {"recapture", 0},    {"spin", 0},
    {"progress", 0},          {"fork", 0},      {"launch", kPlain}};
std::atomic<int64_t> units_done{0}, launches{0}, launching_ns{0};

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
  explicit Worker(int device) {
    CUmodule module;
    UseDevice(device);
    MUST(cuModuleLoadData(&module, kPtx));
    MUST(cuModuleGetFunction(&function_, module, "_Z4workx"));
    if (way_ != kPerThread) MUST(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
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
      graph ? MUST(cuGraphLaunch(graph_, stream_)) : LaunchKernels();
      launching_ns += NowNs() - before_ns;
      launches += graph ? 1 : kernels_;
      if (overlap) Compute(cpu_ns);
      if (sync_every > 0 && unit % sync_every == 0) MUST(cuStreamSynchronize(stream_));
      if (copy_bytes > 0) MUST(cuMemcpyHtoD(0, nullptr, copy_bytes));
      if (progress_fd >= 0 && write(progress_fd, "1\n", 2) != 2) Misuse("cannot report progress");
      ++units_done;
      if (pause_ns > 0) SleepNs(pause_ns);
    }
    MUST(cuStreamSynchronize(stream_));
  }

 private:
  void LaunchKernels() {
    for (int kernel = 0; kernel < kernels_; ++kernel) MUST(Launch());
  }

  CUresult Launch() {
    void* arguments[] = {&kernel_ns_};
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
  int64_t kernel_ns_ = OptionNs("kernelSeconds");
  CUfunction function_ = nullptr;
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

void RunProcess(const std::vector<std::string>& memory_steps) {
  int devices = 0;
  MUST(cuInit(0));
  MUST(cuDeviceGetCount(&devices));
  UseDevice(0);
  RunMemorySteps(memory_steps);
  // As a data loader's worker does: it cannot use CUDA, and it leaves through the parent's exit handlers.
  if (options.at("fork") && Fork()) std::exit(cuCtxSynchronize() == CUDA_ERROR_NOT_INITIALIZED ? 0 : 1);

  const char* progress_path = options.at("progress") ? std::getenv("FAIRWARP_PROGRESS") : nullptr;
  const int progress_fd = progress_path ? open(progress_path, O_WRONLY | O_APPEND) : -1;
  const int64_t started_ns = NowNs();
  std::vector<std::thread> threads;
  for (int thread = 0; thread < devices * options.at("threads"); ++thread) {
    threads.emplace_back([=] { Worker(thread % devices).Run(progress_fd); });
  }
  for (std::thread& thread : threads) thread.join();
  std::printf("{\"units\":%ld,\"seconds\":%.6f,\"launches\":%ld,\"launchingSeconds\":%.9f}\n", units_done.load(),
              (NowNs() - started_ns) / 1e9, launches.load(), launching_ns / 1e9);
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
  for (int process = 1; process < options.at("processes") && !Fork(); ++process) {
  }
  RunProcess({arguments + optind, arguments + count});
  return ChildrenSucceeded() ? 0 : 1;
}
