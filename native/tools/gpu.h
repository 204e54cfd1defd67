// The first visible GPU and one kernel, through a driver that is found at run time.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>

#include "tools/tool.h"

namespace fairwarp {

inline void* FindInDriver(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver) Fail("No NVIDIA driver was found (libcuda.so.1).");
  void* function = dlsym(driver, name);
  return function ? function : (Fail(std::string("The NVIDIA driver is too old to have ") + name), nullptr);
}

// The indirection lets cuda.h turn a name into that of its current version first.
#define DRIVER_NAME(function) #function
#define DRIVER(function)                                                                                  \
  [] {                                                                                                    \
    static const auto found = reinterpret_cast<decltype(&function)>(FindInDriver(DRIVER_NAME(function))); \
    return found;                                                                                         \
  }()
#define MUST(function, ...) Must(#function, DRIVER(function)(__VA_ARGS__))

inline std::string NameOf(CUresult result) {
  const char* name = nullptr;
  DRIVER(cuGetErrorName)(result, &name);
  return name ? name : "error " + std::to_string(result);
}

inline void Must(const char* call, CUresult result) {
  if (result != CUDA_SUCCESS) Fail(std::string(call) + " failed with " + NameOf(result));
}

// The kernel does a fixed amount of arithmetic. One that watched the clock would finish on time however little of
// the GPU it was given. It reads the clock only to report how long it took, and only a simulated GPU reads `ns`.
constexpr char kKernel[] = R"(
.version 7.0
.target sm_52
.address_size 64
.visible .entry fairwarp_work(.param .u64 ns, .param .u64 rounds, .param .u64 result) {
  .reg .pred p;
  .reg .u32 thread, block;
  .reg .u64 left, start, end, out;
  .reg .f32 x;
  ld.param.u64 left, [rounds];
  mov.u32 thread, %tid.x;
  cvt.rn.f32.u32 x, thread;
  mov.u64 start, %globaltimer;
again:
  fma.rn.f32 x, x, 0f3F7FFF00, 0f3F800000;
  fma.rn.f32 x, x, 0f3F7FFF00, 0f3F800000;
  fma.rn.f32 x, x, 0f3F7FFF00, 0f3F800000;
  fma.rn.f32 x, x, 0f3F7FFF00, 0f3F800000;
  sub.u64 left, left, 1;
  setp.ne.u64 p, left, 0;
  @p bra again;
  mov.u64 end, %globaltimer;
  mov.u32 block, %ctaid.x;
  ld.param.u64 out, [result];
  cvta.to.global.u64 out, out;
  st.global.f32 [out+8], x;
  or.b32 thread, thread, block;
  setp.eq.u32 p, thread, 0;
  sub.u64 end, end, start;
  @p st.global.u64 [out], end;
  ret;
}
)";

class Gpu {
 public:
  explicit Gpu(bool spins) {
    CUdevice device;
    CUmodule module;
    MUST(cuInit, 0);
    MUST(cuDeviceGet, &device, 0);
    MUST(cuDevicePrimaryCtxSetFlags, device, spins ? CU_CTX_SCHED_SPIN : CU_CTX_SCHED_BLOCKING_SYNC);
    MUST(cuDevicePrimaryCtxRetain, &context_, device);
    Enter();
    MUST(cuModuleLoadData, &module, kKernel);
    MUST(cuModuleGetFunction, &kernel_, module, "fairwarp_work");
    MUST(cuMemAlloc, &result_, 16);
    MUST(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
  }

  // Any other thread calls this before it uses the GPU.
  void Enter() const { MUST(cuCtxSetCurrent, context_); }

  // Queues the work that takes about `seconds` on an idle GPU.
  void Launch(double seconds) const {
    uint64_t ns = seconds * 1e9, rounds = RoundsIn(seconds);
    CUdeviceptr result = result_;
    void* arguments[] = {&ns, &rounds, &result};
    MUST(cuLaunchKernel, kernel_, kBlocks, 1, 1, kThreads, 1, 1, 0, stream_, arguments, nullptr);
  }

  void Wait() const { MUST(cuStreamSynchronize, stream_); }

  // Finds this GPU's speed. A kernel far shorter than a time slice has the GPU to itself even when others are
  // waiting, and the quickest of many ran after the clock had sped up.
  void Calibrate() {
    uint64_t quickest_ns = UINT64_MAX;
    for (const double until = NowSeconds() + kCalibrationSeconds; NowSeconds() < until;) {
      uint64_t took_ns = 0;
      Launch(kTimedSeconds);
      Wait();
      MUST(cuMemcpyDtoH, &took_ns, result_, sizeof took_ns);
      if (took_ns > 0) quickest_ns = std::min(quickest_ns, took_ns);
    }
    if (quickest_ns != UINT64_MAX) round_seconds_ = quickest_ns * 1e-9 / RoundsIn(kTimedSeconds);
  }

  CUstream stream() const { return stream_; }

 private:
  // Few enough to run all at once on a small GPU.
  static constexpr unsigned kBlocks = 32, kThreads = 128;
  static constexpr double kCalibrationSeconds = 0.3, kTimedSeconds = 300e-6;

  uint64_t RoundsIn(double seconds) const { return std::max(1.0, seconds / round_seconds_); }

  CUcontext context_;
  CUfunction kernel_;
  CUdeviceptr result_;
  CUstream stream_;
  // Until calibrated: four dependent instructions of four cycles each, at 1.6 GHz.
  double round_seconds_ = 10e-9;
};

}  // namespace fairwarp
