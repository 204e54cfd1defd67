// The driver calls that launch, capture, time and wait. Calls to the runtime pass through these too.
#include "hooks/cuda/callback.h"
#include "hooks/cuda/collectives.h"
#include "hooks/cuda/hook.h"

namespace fairwarp {
namespace {

struct Target {
  CUstream stream;
  const void* code;
  uint64_t blocks;
};

// A launch that takes longer than this has probably spun for room in the driver's queue. Reading a thread's CPU time is
// a system call, so it is done only for the launches that follow such a one.
constexpr int64_t kSlowLaunchNs = 50 * kMicrosecond;
constexpr int kLaunchesWatchedForSpin = 256;
// A launch itself takes a few microseconds of CPU time. Whatever it takes beyond this is counted as spinning.
constexpr int64_t kLaunchWorkNs = 10 * kMicrosecond;

// What the entry of a launch leaves for its exit, in the 64 bits that CUPTI carries over. All zeros means nothing.
struct LaunchNote {
  uint64_t entered_ns : 61;
  uint64_t traced : 1;
  uint64_t peers : 2;
};

thread_local int launches_to_watch = 0;
thread_local int uncounted_launches = 0;

// The default stream is one for each context, or one for each thread.
uintptr_t StreamOf(const CUpti_CallbackData& call, CUstream stream) {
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
  const auto& launch = GivenTo<cuLaunchCooperativeKernel_params>(call);
  return {launch.hStream, launch.f, Blocks(launch)};
}

Target ConfiguredKernel(const CUpti_CallbackData& call) {
  const auto& launch = GivenTo<cuLaunchKernelEx_params>(call);
  return {launch.config->hStream, launch.f, Blocks(*launch.config)};
}

Target Graph(const CUpti_CallbackData& call) {
  const auto& launch = GivenTo<cuGraphLaunch_params>(call);
  return {launch.hStream, launch.hGraph, 0};
}

// These are parameters of cuLaunchGridAsync, of which cuLaunchGrid has the first three and cuLaunch the first.
struct LegacyParameters {
  CUfunction f;
  int width, height;
  CUstream stream;
};

Target LegacyKernel(const CUpti_CallbackData& call) { return {nullptr, GivenTo<CUfunction>(call), 0}; }

Target LegacyKernelInStream(const CUpti_CallbackData& call) {
  const auto& launch = GivenTo<LegacyParameters>(call);
  return {launch.stream, launch.f, 0};
}

// Counting a launch is also what sleeps for a limit on the job's rate.
void WaitToLaunch(Hook& hook, int gpu) {
  for (; uncounted_launches > 0; --uncounted_launches) hook.link().FinishUnit(kLaunches);
  if (gpu != kNoGpu) hook.Admit(gpu);
}

LaunchNote EnterLaunch(Hook& hook, int gpu, Call::Peers peers) {
  uncounted_launches += !hook.IsCapturing();
  // A collective that went straight through could leave its rank spinning for peers that are held.
  if (peers != Call::kAlone || !TimedSections::TakeLaunch()) WaitToLaunch(hook, gpu);
  if (gpu == kNoGpu) return {};
  if (peers != Call::kAlone) hook.swap().RuleOut(SwapState::kCollectives);
  if (peers == Call::kCollective && hook.IsCapturing()) hook.NoteCapturedCollective();
  if (peers != Call::kAlone && (hook.IsCapturing() || !hook.link().CountCollective(gpu))) peers = Call::kAlone;
  if (launches_to_watch > 0) hook.spin_clock().Enter(kLaunchWorkNs);
  return {static_cast<uint64_t>(NowNs()), hook.IsTracing(), peers};
}

// Parameters are only read after the driver has accepted them, so a bad pointer is the driver's to report.
template <Target (*TargetOf)(const CUpti_CallbackData&)>
void OnLaunch(Hook& hook, const CUpti_CallbackData& call) {
  constexpr bool kIsGraph = TargetOf == Graph;
  const int gpu = hook.GpuOfContext(call);
  LaunchNote note;
  if (IsEntry(call)) {
    const bool waits_for_peers = kIsGraph ? hook.HasCapturedCollective() : IsCollective(call.symbolName);
    note = EnterLaunch(hook, gpu,
                       !waits_for_peers ? Call::kAlone
                       : kIsGraph       ? Call::kGraphWithCollectives
                                        : Call::kCollective);
    std::memcpy(call.correlationData, &note, sizeof note);
    return;
  }
  hook.spin_clock().Leave();
  std::memcpy(&note, call.correlationData, sizeof note);
  if (gpu == kNoGpu || note.entered_ns == 0 || !HasSucceeded(call) || hook.IsCapturing()) return;
  const int64_t entered_ns = note.entered_ns, returned_ns = NowNs();
  launches_to_watch =
      returned_ns > entered_ns + kSlowLaunchNs ? kLaunchesWatchedForSpin : std::max(0, launches_to_watch - 1);
  const Target target = TargetOf(call);
  const uint64_t key = (reinterpret_cast<uintptr_t>(target.code) + gpu) * 0x9e3779b97f4a7c15 + target.blocks;
  hook.Submit({note.traced && hook.IsTracing() ? Call::kLaunch : Call::kUntracedLaunch, gpu, call.correlationId,
               reinterpret_cast<uintptr_t>(call.context), StreamOf(call, target.stream), key, 0, entered_ns,
               returned_ns, static_cast<Call::Peers>(note.peers), kIsGraph});
}

// A launch whose length the hook cannot predict is held like any other, and charged by its records alone.
void HoldOpaqueLaunch(Hook& hook, const CUpti_CallbackData& call, const char* description) {
  if (!IsEntry(call)) return;
  hook.NoteUnknownLaunch(description);
  uncounted_launches += !hook.IsCapturing();
  WaitToLaunch(hook, hook.GpuOfContext(call));
}

// Where graphs cannot be traced as a whole, each of their kernels has a record, and none gives the graph's length.
void OnGraphLaunch(Hook& hook, const CUpti_CallbackData& call) {
  if (!hook.cupti().MayCrashOnGraphs()) return OnLaunch<Graph>(hook, call);
  HoldOpaqueLaunch(hook, call, "graphs under a CUPTI older than 12.5");
}

void OnUnknownLaunch(Hook& hook, const CUpti_CallbackData& call) { HoldOpaqueLaunch(hook, call, call.functionName); }

void OnCreateEvent(Hook& hook, const CUpti_CallbackData& call) {
  const auto& given = GivenTo<cuEventCreate_params>(call);
  if (HasSucceeded(call)) hook.timed_sections().NoteEvent(*given.phEvent, !(given.Flags & CU_EVENT_DISABLE_TIMING));
}

void OnRecordEvent(Hook& hook, const CUpti_CallbackData& call) {
  if (!hook.timed_sections().IsTiming(GivenTo<CUevent>(call)) || hook.IsCapturing()) return;
  if (IsEntry(call)) {
    *call.correlationData = TimedSections::HasLaunched();
    if (*call.correlationData) return;
    WaitToLaunch(hook, hook.GpuOfContext(call));
    TimedSections::Begin();
  } else if (*call.correlationData) {
    TimedSections::End();
    WaitToLaunch(hook, kNoGpu);
  }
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
  OnSync(hook, call, Call::kStreamSync, call.context, StreamOf(call, GivenTo<CUstream>(call)));
}

void OnContextSync(Hook& hook, const CUpti_CallbackData& call) {
  OnSync(hook, call, Call::kContextSync, call.context, 0);
}

void OnNamedContextSync(Hook& hook, const CUpti_CallbackData& call) {
  const CUcontext named = GivenTo<CUcontext>(call);
  OnSync(hook, call, Call::kContextSync, named ? named : call.context, 0);
}

constexpr std::pair<std::string_view, Handler> kHandlers[] = {
    {"cuLaunchKernel", OnLaunch<Kernel>},
    {"cuLaunchCooperativeKernel", OnLaunch<Kernel>},
    {"cuLaunchKernelEx", OnLaunch<ConfiguredKernel>},
    {"cuGraphLaunch", OnGraphLaunch},
    {"cuLaunch", OnLaunch<LegacyKernel>},
    {"cuLaunchGrid", OnLaunch<LegacyKernel>},
    {"cuLaunchGridAsync", OnLaunch<LegacyKernelInStream>},
    {"cuStreamSynchronize", OnStreamSync},
    {"cuCtxSynchronize", OnContextSync},
    {"cuCtxSynchronize_v2", OnNamedContextSync},
    {"cuEventSynchronize", OnWait},
    {"cuEventCreate", OnCreateEvent},
    {"cuEventRecord", OnRecordEvent},
    {"cuEventRecordWithFlags", OnRecordEvent},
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
  return has("Launch") && !has("HostFunc") ? OnUnknownLaunch : nullptr;
}

}  // namespace fairwarp
