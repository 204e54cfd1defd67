// The driver calls that launch, capture and wait. Calls to the runtime pass through these too.
#include "hooks/cuda/hook.h"

namespace fairwarp {
namespace {

struct Target {
  CUstream stream;
  const void* code;
  uint64_t blocks;
};

template <typename Parameters>
const Parameters& ParametersOf(const CUpti_CallbackData& call) {
  return *static_cast<const Parameters*>(call.functionParams);
}

bool IsEntry(const CUpti_CallbackData& call) { return call.callbackSite == CUPTI_API_ENTER; }
CUresult ResultOf(const CUpti_CallbackData& call) { return *static_cast<const CUresult*>(call.functionReturnValue); }

// The default stream is one for each context, or one for each thread.
uintptr_t StreamKey(const CUpti_CallbackData& call, CUstream stream) {
  thread_local char this_thread;
  const std::string_view name = stream ? "" : call.functionName;
  const bool per_thread = stream == CU_STREAM_PER_THREAD || name.find("_ptsz") != name.npos;
  if (per_thread) return reinterpret_cast<uintptr_t>(&this_thread);
  return stream == CU_STREAM_LEGACY ? 0 : reinterpret_cast<uintptr_t>(stream);
}

// Rounded down to three binary digits, so that a program whose grids change with every input soon has no new costs.
template <typename Shape>
uint64_t Blocks(const Shape& shape) {
  const uint64_t blocks = uint64_t{shape.gridDimX} * shape.gridDimY * shape.gridDimZ;
  const int dropped = 61 - __builtin_clzll(blocks | 4);
  return blocks >> dropped << dropped;
}

// Cooperative and per-thread forms begin with the same fields.
Target Kernel(const CUpti_CallbackData& call) {
  static_assert(offsetof(cuLaunchKernel_params, hStream) == offsetof(cuLaunchCooperativeKernel_params, hStream));
  const auto& launch = ParametersOf<cuLaunchCooperativeKernel_params>(call);
  return {launch.hStream, launch.f, Blocks(launch)};
}

Target ConfiguredKernel(const CUpti_CallbackData& call) {
  const auto& launch = ParametersOf<cuLaunchKernelEx_params>(call);
  return {launch.config->hStream, launch.f, Blocks(*launch.config)};
}

Target Graph(const CUpti_CallbackData& call) {
  const auto& launch = ParametersOf<cuGraphLaunch_params>(call);
  return {launch.hStream, launch.hGraph, 0};
}

// These are parameters of cuLaunchGridAsync, of which cuLaunchGrid has the first three and cuLaunch the first.
struct LegacyParameters {
  CUfunction f;
  int width, height;
  CUstream stream;
};

Target LegacyKernel(const CUpti_CallbackData& call) { return {nullptr, ParametersOf<CUfunction>(call), 0}; }

Target LegacyKernelInStream(const CUpti_CallbackData& call) {
  const auto& launch = ParametersOf<LegacyParameters>(call);
  return {launch.stream, launch.f, 0};
}

// Parameters are only read after the driver has accepted them, so a bad pointer is the driver's to report.
template <Target (*TargetOf)(const CUpti_CallbackData&)>
void OnLaunch(Hook& hook, const CUpti_CallbackData& call) {
  const int gpu = hook.GpuOfContext(call);
  if (IsEntry(call)) {
    if (!hook.IsCapturing()) hook.link().FinishUnit(kLaunches);
    *call.correlationData = gpu == kNoGpu ? 0 : hook.Admit(gpu);
    return;
  }
  const int64_t entered_ns = *call.correlationData;
  if (gpu == kNoGpu || entered_ns == 0 || ResultOf(call) != CUDA_SUCCESS || hook.IsCapturing()) return;
  const Target target = TargetOf(call);
  const uint64_t key = (reinterpret_cast<uintptr_t>(target.code) + gpu) * 0x9e3779b97f4a7c15 + target.blocks;
  hook.Submit({Call::kLaunch, gpu, call.correlationId, reinterpret_cast<uintptr_t>(call.context),
               StreamKey(call, target.stream), key, 0, entered_ns, NowNs()});
}

// Held like any other, and charged by its records alone.
void OnOpaqueLaunch(Hook& hook, const CUpti_CallbackData& call) {
  if (!IsEntry(call)) return;
  if (!hook.IsCapturing()) hook.link().FinishUnit(kLaunches);
  if (const int gpu = hook.GpuOfContext(call); gpu != kNoGpu) hook.Admit(gpu);
  hook.NoteUnknownLaunch(call.functionName);
}

void OnBeginCapture(Hook& hook, const CUpti_CallbackData& call) {
  if (!IsEntry(call) && ResultOf(call) == CUDA_SUCCESS) hook.CountCaptures(1);
}

void OnEndCapture(Hook& hook, const CUpti_CallbackData& call) {
  if (IsEntry(call)) return;
  const CUresult result = ResultOf(call);
  if (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
      result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED) {
    hook.CountCaptures(-1);
  }
}

void OnWait(Hook& hook, const CUpti_CallbackData& call) {
  IsEntry(call) ? hook.spin_clock().Enter() : hook.spin_clock().Leave();
}

// A call that returns once work has ended also shows that a missing record is lost, and not still to come.
void OnSync(Hook& hook, const CUpti_CallbackData& call, Call::Kind kind, CUcontext context, uintptr_t stream) {
  OnWait(hook, call);
  if (IsEntry(call)) {
    *call.correlationData = NowNs();
  } else if (ResultOf(call) == CUDA_SUCCESS) {
    const int64_t entered_ns = *call.correlationData;
    hook.Submit({kind, kNoGpu, 0, reinterpret_cast<uintptr_t>(context), stream, 0, 0, entered_ns, NowNs()});
  }
}

void OnStreamSync(Hook& hook, const CUpti_CallbackData& call) {
  OnSync(hook, call, Call::kStreamSync, call.context, StreamKey(call, ParametersOf<CUstream>(call)));
}

void OnContextSync(Hook& hook, const CUpti_CallbackData& call) {
  OnSync(hook, call, Call::kContextSync, call.context, 0);
}

void OnNamedContextSync(Hook& hook, const CUpti_CallbackData& call) {
  const CUcontext named = ParametersOf<CUcontext>(call);
  OnSync(hook, call, Call::kContextSync, named ? named : call.context, 0);
}

constexpr std::pair<std::string_view, Handler> kHandlers[] = {
    {"cuLaunchKernel", OnLaunch<Kernel>},
    {"cuLaunchCooperativeKernel", OnLaunch<Kernel>},
    {"cuLaunchKernelEx", OnLaunch<ConfiguredKernel>},
    {"cuGraphLaunch", OnLaunch<Graph>},
    {"cuLaunch", OnLaunch<LegacyKernel>},
    {"cuLaunchGrid", OnLaunch<LegacyKernel>},
    {"cuLaunchGridAsync", OnLaunch<LegacyKernelInStream>},
    {"cuStreamSynchronize", OnStreamSync},
    {"cuCtxSynchronize", OnContextSync},
    {"cuCtxSynchronize_v2", OnNamedContextSync},
    {"cuEventSynchronize", OnWait},
    {"cuMemcpyDtoH_v2", OnWait},
    {"cuMemcpyDtoHAsync_v2", OnWait},
};

}  // namespace

Handler FindLaunchHandler(std::string_view name) {
  for (const auto& [known, handler] : kHandlers) {
    if (name == known) return handler;
  }
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  if (has("cuStreamBeginCapture")) return OnBeginCapture;
  if (has("cuStreamEndCapture")) return OnEndCapture;
  // Each release of CUDA adds ways to launch, and none of them may get round the pacer.
  return has("Launch") && !has("HostFunc") ? OnOpaqueLaunch : nullptr;
}

}  // namespace fairwarp
