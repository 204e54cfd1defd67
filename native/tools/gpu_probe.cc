// The hardware check's driver-API job. src/check/programs.ts describes its modes and what it prints.
//
// It never calibrates, so that every run with the same arguments does the same work and their rates can be compared.
#include <cupti_activity.h>
#include <signal.h>

#include <atomic>
#include <functional>
#include <thread>

#include "tools/gpu.h"

namespace fairwarp {
namespace {

constexpr double kStallSeconds = 0.02;

void Sleep(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

long Repeat(const Gpu& gpu, double seconds, double pause_seconds, const std::function<void()>& launch_unit) {
  return RepeatUnits(seconds, [&](long unit) {
    if (unit > 0) Sleep(pause_seconds);
    launch_unit();
    gpu.Wait();
  });
}

struct Shape {
  double seconds, kernel_seconds, kernels, pause_seconds;

  void Launch(const Gpu& gpu) const {
    for (int kernel = 0; kernel < kernels; ++kernel) gpu.Launch(kernel_seconds);
  }
};

void Work(const Gpu& gpu, const Shape& shape) {
  const long units = Repeat(gpu, shape.seconds, shape.pause_seconds, [&] { shape.Launch(gpu); });
  std::printf("{\"launches\":%.0f}\n", units * shape.kernels);
}

CUgraphExec Capture(const Gpu& gpu, const Shape& shape) {
  CUgraph graph;
  CUgraphExec runnable;
  MUST(cuStreamBeginCapture, gpu.stream(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  shape.Launch(gpu);
  MUST(cuStreamEndCapture, gpu.stream(), &graph);
  MUST(cuGraphInstantiateWithFlags, &runnable, graph, 0);
  return runnable;
}

// Later captures happen while work is in flight and the job is being held, which is when a hook could spoil them.
void Replay(const Gpu& gpu, const Shape& shape) {
  CUgraphExec graph = Capture(gpu, shape);
  double captured_at = NowSeconds();
  Repeat(gpu, shape.seconds, 0, [&] {
    MUST(cuGraphLaunch, graph, gpu.stream());
    if (NowSeconds() < captured_at + 0.5) return;
    graph = Capture(gpu, shape);
    captured_at = NowSeconds();
  });
}

// While two threads launch and are held, a third makes calls that pass through the hook but are never held.
void Threads(const Gpu& gpu, const Shape& shape) {
  std::atomic<bool> done{false};
  double stalled_seconds = 0;
  std::thread launcher([&] {
    for (gpu.Enter(); !done; gpu.Wait()) shape.Launch(gpu);
  });
  std::thread bystander([&] {
    for (gpu.Enter(); !done; Sleep(0.002)) {
      size_t free_bytes, total_bytes;
      const double began = NowSeconds();
      MUST(cuMemGetInfo, &free_bytes, &total_bytes);
      if (const double took = NowSeconds() - began; took > kStallSeconds) stalled_seconds += took;
    }
  });
  Repeat(gpu, shape.seconds, 0, [&] { shape.Launch(gpu); });
  done = true;
  launcher.join();
  bystander.join();
  std::printf("{\"stalledSeconds\":%.6f}\n", stalled_seconds);
}

// A small pool of device buffers makes a leak in CUPTI show within a million records, not twenty-five million.
void ShrinkCuptiPool() {
  MUST(cuInit, 0);
  for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) {
    void* cupti = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    void* set = cupti ? dlsym(cupti, "cuptiActivitySetAttribute") : nullptr;
    size_t buffers = 8, size = sizeof buffers;
    if (!set) continue;
    reinterpret_cast<decltype(&cuptiActivitySetAttribute)>(set)(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, &size,
                                                                &buffers);
  }
}

void Soak(const Gpu& gpu, const Shape& shape) {
  constexpr int kGraphsPerUnit = 500;
  const CUgraphExec graph = Capture(gpu, shape);
  const long units = Repeat(gpu, shape.seconds, 0, [&] {
    for (int each = 0; each < kGraphsPerUnit; ++each) MUST(cuGraphLaunch, graph, gpu.stream());
  });
  std::printf("{\"launches\":%ld}\n", units * kGraphsPerUnit);
}

// `borrow` allocates, and frees what it was given.
void TryAllocator(const char* name, size_t under_bytes, size_t over_bytes,
                  const std::function<CUresult(size_t)>& borrow) {
  std::string answers[3];
  int step = 0;
  for (const size_t bytes : {under_bytes, over_bytes, under_bytes}) {
    const CUresult result = borrow(bytes);
    answers[step++] = result == CUDA_SUCCESS               ? "granted"
                      : result == CUDA_ERROR_OUT_OF_MEMORY ? "refused"
                                                           : NameOf(result);
  }
  std::printf("{\"allocator\":\"%s\",\"answers\":[\"%s\",\"%s\",\"%s\"]}\n", name, answers[0].c_str(),
              answers[1].c_str(), answers[2].c_str());
}

void Memory(const Gpu& gpu, size_t under_bytes, size_t over_bytes) {
  CUdeviceptr pointer;
  TryAllocator("cuMemAlloc", under_bytes, over_bytes, [&](size_t bytes) {
    const CUresult result = DRIVER(cuMemAlloc)(&pointer, bytes);
    return result ? result : DRIVER(cuMemFree)(pointer);
  });
  TryAllocator("cuMemAllocAsync", under_bytes, over_bytes, [&](size_t bytes) {
    const CUresult result = DRIVER(cuMemAllocAsync)(&pointer, bytes, gpu.stream());
    return result ? result : DRIVER(cuMemFreeAsync)(pointer, gpu.stream());
  });
  TryAllocator("cuMemCreate", under_bytes, over_bytes, [&](size_t bytes) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemGenericAllocationHandle handle;
    const CUresult result = DRIVER(cuMemCreate)(&handle, bytes, &properties, 0);
    return result ? result : DRIVER(cuMemRelease)(handle);
  });
  gpu.Launch(1e-4);
  gpu.Wait();
}

void Hello() {
  int version = 0;
  MUST(cuDriverGetVersion, &version);
  std::printf("{\"version\":\"%d.%d\"}\n", version / 1000, version % 1000 / 10);
}

void Hoard(double seconds, size_t bytes) {
  CUdeviceptr pointer;
  MUST(cuMemAlloc, &pointer, bytes);
  Sleep(seconds);
}

// As a forgotten notebook does, it fills memory and then leaves the GPU alone, until SIGUSR1 or the time is up.
void Keep(const Gpu& gpu, double seconds, size_t bytes) {
  constexpr unsigned kPattern = 0x5eed1e55;
  constexpr size_t kSampleStepBytes = 64 << 20;
  static std::atomic<bool> woken{false};
  signal(SIGUSR1, [](int) { woken = true; });
  CUdeviceptr pointer;
  MUST(cuMemAlloc, &pointer, bytes);
  MUST(cuMemsetD32, pointer, kPattern, bytes / sizeof kPattern);
  gpu.Launch(1e-3);
  gpu.Wait();
  std::printf("{\"units\":1,\"atSeconds\":%.6f}\n", NowSeconds());
  for (const double until = NowSeconds() + seconds; !woken && NowSeconds() < until;) Sleep(0.02);

  // The first call is one that the hook has no other reason to watch.
  gpu.Enter();
  bool intact = true;
  for (size_t offset = 0; offset < bytes; offset += kSampleStepBytes) {
    unsigned word = 0;
    MUST(cuMemcpyDtoH, &word, pointer + offset, sizeof word);
    intact &= word == kPattern;
  }
  gpu.Launch(1e-3);
  gpu.Wait();
  std::printf("{\"intact\":%s}\n", intact ? "true" : "false");
}

}  // namespace
}  // namespace fairwarp

int main(int argc, char** argv) {
  using namespace fairwarp;
  const std::string mode = argc > 1 ? argv[1] : "";
  const auto number = [&](int index, double otherwise) { return index + 2 < argc ? atof(argv[index + 2]) : otherwise; };
  const Shape shape{number(0, 1), number(1, 1e-3), number(2, 10), number(3, 0)};
  setvbuf(stdout, nullptr, _IOLBF, 0);
  if (mode == "soak") ShrinkCuptiPool();
  const Gpu gpu(false);
  if (mode == "hello") return Hello(), 0;
  if (mode == "work") return Work(gpu, shape), 0;
  if (mode == "graph") return Replay(gpu, shape), 0;
  if (mode == "threads") return Threads(gpu, shape), 0;
  if (mode == "soak") return Soak(gpu, shape), 0;
  if (mode == "memory") return Memory(gpu, number(0, 0), number(1, 0)), 0;
  if (mode == "hoard") return Hoard(number(0, 0), number(1, 0)), 0;
  if (mode == "keep") return Keep(gpu, number(0, 0), number(1, 0)), 0;
  Fail("This program is run by `fairwarp gpu-check`.");
}
