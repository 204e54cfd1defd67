// Shared by the parts of the fake libcuda.
#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "tool.h"

// Each process has one context for each device, the primary one.
struct CUctx_st {
  int device = 0;
  int gpu = 0;
  uint32_t uid = 0;
  std::atomic<unsigned> flags{0};
  int references = 0;
  gpu_double::SharedContext* shared = nullptr;

  std::mutex mutex;
  std::deque<std::shared_ptr<gpu_double::Work>> unfinished;
  uint64_t harvested = 0;
  int64_t pooled_bytes = 0;  // Freed in stream order, and kept for the next such allocation.

  // Waits while the queue is full. Returns the number of operations submitted so far.
  uint64_t Submit(std::shared_ptr<gpu_double::Work> work, gpu_double::Task task);
  // Spins, as CUDA does by default, unless the context's flags ask for blocking.
  void WaitFor(uint64_t operations);
  // Call with the mutex held.
  void Harvest();
};

namespace gpu_double {

enum class Checkpoint { kRunning, kLocked, kOnHost };

struct Process {
  Machine* machine = nullptr;  // Null before cuInit, and in a child that was forked after it.
  int fd = -1;
  std::deque<CUctx_st> devices;
  std::atomic<Tool*> tool{nullptr};
  std::atomic<uint32_t> correlations{0};
  std::atomic<int> open_captures{0};
  std::atomic<int> spoiled_captures{0};
  std::atomic<Checkpoint> checkpoint{Checkpoint::kRunning};
  std::atomic<bool> has_managed_memory{false};
};

Process& ThisProcess();
CUcontext& CurrentContext();
uint32_t& CurrentCorrelation();
const char*& CurrentSymbol();
bool IsInsideCallback();

// A call that a capture forbids invalidates it, whichever thread makes the call.
inline bool SpoilsCapture() { return ThisProcess().open_captures > 0 && ++ThisProcess().spoiled_captures; }

// A checkpoint's lock blocks every other call, for as long as it is held.
inline void WaitWhileLocked() {
  while (ThisProcess().checkpoint != Checkpoint::kRunning) SleepNs(10 * kMillisecond);
}

// The word that stands for the contents of the allocation at `pointer`, in the current context.
inline uint32_t& ContentsAt(CUdeviceptr pointer) {
  Contents& contents = CurrentContext()->shared->contents;
  return contents[(pointer >> 40) % contents.size()];
}

enum Needs { kNeedsDriver, kNeedsContext };

// Runs one driver call between the tool's callbacks. `body` is given the parameters as the tool left them.
template <typename Parameters, typename Body>
CUresult Call(CUpti_CallbackId id, const char* name, Needs needs, Parameters parameters, Body body) {
  static const bool ignores_parameters = Fault("sizeChangeIgnored"), ignores_result = Fault("resultChangeIgnored");
  if (IsInsideCallback() && !std::strstr(name, "Synchronize")) Misuse("a callback called ", name);
  Process& process = ThisProcess();
  if (!process.machine) return CUDA_ERROR_NOT_INITIALIZED;
  const CUcontext context = CurrentContext();
  if (needs == kNeedsContext && !(context && context->shared)) return CUDA_ERROR_INVALID_CONTEXT;

  Tool* tool = process.tool;
  const Parameters original = parameters;
  uint64_t note = 0xbadbadbad;
  CUpti_CallbackData call{};
  call.callbackSite = CUPTI_API_ENTER;
  call.functionName = name;
  call.functionParams = &parameters;
  call.symbolName = CurrentSymbol();
  call.context = context;
  call.contextUid = context ? context->uid : 0;
  call.correlationData = &note;
  call.correlationId = CurrentCorrelation() = ++process.correlations;
  static const bool locks_first = Fault("lockedBeforeCallbacks");
  if (locks_first) WaitWhileLocked();
  if (tool) tool->OnCall(id, call);
  WaitWhileLocked();
  const CUresult result = body(ignores_parameters ? original : parameters);
  CUresult shown = result;
  call.callbackSite = CUPTI_API_EXIT;
  call.functionReturnValue = &shown;
  if (tool) tool->OnCall(id, call);
  return ignores_result ? result : shown;
}

inline CUresult Check(bool fine, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  return fine ? CUDA_SUCCESS : otherwise;
}

}  // namespace gpu_double

// The first arguments of Call, for a function whose parameters are the rest.
#define CALL(name, needs, ...) \
  CUPTI_DRIVER_TRACE_CBID_##name, #name, needs, name##_params { __VA_ARGS__ }
