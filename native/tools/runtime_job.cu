// The hardware check's CUDA C++ job, which goes through the runtime as most programs do.
// src/check/programs.ts describes its modes and what it prints.
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

constexpr int kKernelsPerUnit = 50;

#define MUST(call)                                                               \
  if (const cudaError_t error = call) {                                          \
    std::fprintf(stderr, "%s failed with %s\n", #call, cudaGetErrorName(error)); \
    std::exit(1);                                                                \
  }

__device__ unsigned long long kernels_run;
__device__ float kept;

__global__ void Count() {
  float x = threadIdx.x;
  for (int round = 0; round < 50000; ++round) x = fmaf(x, 0.999f, 1.0f);
  kept = x;
  if (threadIdx.x == 0 && blockIdx.x == 0) ++kernels_run;
}

double NowSeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void LaunchUnit(cudaStream_t stream) {
  for (int kernel = 0; kernel < kKernelsPerUnit; ++kernel) Count<<<32, 128, 0, stream>>>();
  MUST(cudaGetLastError());
}

void LaunchUnitAsGraph(cudaStream_t stream) {
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  LaunchUnit(stream);
  MUST(cudaStreamEndCapture(stream, &graph));
  MUST(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
  MUST(cudaGraphLaunch(runnable, stream));
  MUST(cudaGraphExecDestroy(runnable));
  MUST(cudaGraphDestroy(graph));
}

int Repeat(double seconds, cudaStream_t stream, void (*launch_unit)(cudaStream_t)) {
  unsigned long long units = 0, counted = 0;
  for (const double until = NowSeconds() + seconds; NowSeconds() < until;) {
    launch_unit(stream);
    MUST(cudaStreamSynchronize(stream));
    std::printf("{\"units\":%llu,\"atSeconds\":%.6f}\n", ++units, NowSeconds());
  }
  MUST(cudaMemcpyFromSymbol(&counted, kernels_run, sizeof counted));
  std::printf("{\"launches\":%llu}\n", counted);
  if (counted == units * kKernelsPerUnit) return 0;
  std::fprintf(stderr, "%llu kernels were launched but %llu ran\n", units * kKernelsPerUnit, counted);
  return 1;
}

template <typename Borrow>
void TryAllocator(const char* name, size_t under_bytes, size_t over_bytes, Borrow borrow) {
  const auto answer = [&](size_t bytes) {
    const cudaError_t error = borrow(bytes);
    cudaGetLastError();
    return error == cudaSuccess ? "granted" : error == cudaErrorMemoryAllocation ? "refused" : cudaGetErrorName(error);
  };
  const char* answers[] = {answer(under_bytes), answer(over_bytes), answer(under_bytes)};
  std::printf("{\"allocator\":\"%s\",\"answers\":[\"%s\",\"%s\",\"%s\"]}\n", name, answers[0], answers[1], answers[2]);
}

int Memory(size_t under_bytes, size_t over_bytes, cudaStream_t stream) {
  void* pointer = nullptr;
  TryAllocator("cudaMalloc", under_bytes, over_bytes, [&](size_t bytes) {
    const cudaError_t error = cudaMalloc(&pointer, bytes);
    return error ? error : cudaFree(pointer);
  });
  TryAllocator("cudaMallocAsync", under_bytes, over_bytes, [&](size_t bytes) {
    const cudaError_t error = cudaMallocAsync(&pointer, bytes, stream);
    return error ? error : cudaFreeAsync(pointer, stream);
  });
  return Repeat(0.1, stream, LaunchUnit);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  const auto number = [&](int index) { return index + 2 < argc ? std::atof(argv[index + 2]) : 0; };
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cudaStream_t stream;
  MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  // Loads the kernel, which must not be left until a capture.
  cudaFuncAttributes attributes;
  MUST(cudaFuncGetAttributes(&attributes, Count));
  if (mode == "work") return Repeat(number(0), stream, LaunchUnit);
  if (mode == "graph") return Repeat(number(0), stream, LaunchUnitAsGraph);
  if (mode == "memory") return Memory(number(0), number(1), stream);
  std::printf("{\"version\":\"%d.%d\"}\n", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}
