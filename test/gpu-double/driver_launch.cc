// The fake libcuda: modules, streams, launches, graphs and copies. A kernel's first argument is its cost in
// nanoseconds, as 64 bits. One whose name holds "nccl" is a collective, and two more arguments of 32 bits give its
// communicator and number of ranks. A context runs the work of all its streams in the order of submission.
#include <algorithm>

#include "driver.h"

using namespace gpu_double;

struct CUmod_st {
  std::string ptx;
};

struct CUfunc_st {
  std::string name;
  bool is_collective = name.find("nccl") != name.npos;
};

struct CUevent_st {
  bool times;
  std::shared_ptr<Work> mark = nullptr;
  uint64_t operations = 0;
};

struct CUgraph_st {
  Task task;
  int spoiled_before = 0;
};

struct CUgraphExec_st {
  Task task;
};

struct CUstream_st {
  std::atomic<uint64_t> operations{0};  // The context's count when this stream last submitted.
  CUgraph capture = nullptr;
};

void CUctx_st::Harvest() {
  if (unfinished.empty()) return;
  const int64_t now_ns = NowNs();
  for (const uint64_t scheduled = Load(shared->scheduled); harvested < scheduled; ++harvested) {
    const Operation& operation = shared->queue[harvested % kQueueDepth];
    if (operation.end_ns > now_ns) return;
    unfinished.front()->start_ns = operation.start_ns;
    unfinished.front()->end_ns = operation.end_ns;
    unfinished.pop_front();
  }
}

uint64_t CUctx_st::Submit(std::shared_ptr<Work> work, Task task) {
  std::unique_lock<std::mutex> lock(mutex);
  while (unfinished.size() == kQueueDepth) {
    const uint64_t wanted = harvested + kQueueDepth / 16;
    lock.unlock();
    WaitFor(wanted);
    lock.lock();
  }
  const uint64_t position = shared->submitted;
  task.compute_ns = std::max(task.compute_ns, kMicrosecond);
  shared->queue[position % kQueueDepth] = {NowNs(), task};
  Store(shared->submitted, position + 1);
  unfinished.push_back(std::move(work));
  return position + 1;
}

void CUctx_st::WaitFor(uint64_t operations) {
  const bool spins = (flags & CU_CTX_SCHED_MASK) != CU_CTX_SCHED_BLOCKING_SYNC;
  if (Load(shared->scheduled) < operations) {
    Add(shared->waiters, 1);
    ThisProcess().machine->Ring();
    for (uint32_t news; news = Load(shared->news), Load(shared->scheduled) < operations;) {
      if (!spins) FutexWait(shared->news, news, kSecond);
    }
    Add(shared->waiters, -1);
  }
  std::unique_lock<std::mutex> lock(mutex);
  const int64_t end_ns = harvested < operations ? shared->queue[(operations - 1) % kQueueDepth].end_ns : 0;
  lock.unlock();
  for (int64_t left_ns; (left_ns = end_ns - NowNs()) > 0;) {
    if (!spins) SleepNs(left_ns);
  }
  lock.lock();
  Harvest();
}

namespace {

// Handles last as long as the process, as if it had destroyed none of them.
template <typename Handle>
Handle* Keep(Handle* handle) {
  static std::mutex mutex;
  static auto& handles = *new std::vector<Handle*>;
  const std::lock_guard<std::mutex> lock(mutex);
  return handles.emplace_back(handle);
}

bool IsDefault(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD; }

std::shared_ptr<Work> NewWork(Work::Kind kind, const char* name) {
  auto work = std::make_shared<Work>();
  work->kind = kind;
  work->device = CurrentContext()->device;
  work->correlation = CurrentCorrelation();
  work->name = name;
  return work;
}

CUresult Enqueue(CUstream stream, Work::Kind kind, const char* name, Task task) {
  if (!IsDefault(stream) && stream->capture) {
    Task& graph = stream->capture->task;
    graph = {graph.compute_ns + task.compute_ns, graph.exchange_ns + task.exchange_ns,
             std::max(graph.communicator, task.communicator), std::max(graph.ranks, task.ranks)};
    return CUDA_SUCCESS;
  }
  const std::shared_ptr<Work> work = NewWork(kind, name);
  if (Tool* tool = ThisProcess().tool) task.compute_ns *= tool->OnWork(work);
  const uint64_t operations = CurrentContext()->Submit(work, task);
  if (!IsDefault(stream)) stream->operations = operations;
  return CUDA_SUCCESS;
}

CUresult Launch(CUfunction function, CUstream stream, void** arguments) {
  if (!function || !arguments) return CUDA_ERROR_INVALID_VALUE;
  const int64_t cost_ns = *static_cast<const int64_t*>(arguments[0]);
  const auto number = [&](int index) { return *static_cast<const int32_t*>(arguments[index]); };
  const Task task = function->is_collective ? Task{0, cost_ns, number(1), number(2)} : Task{cost_ns};
  return Enqueue(stream, Work::kKernel, function->name.c_str(), task);
}

// Tells the tool's callbacks which kernel is being launched.
struct NamedLaunch {
  explicit NamedLaunch(CUfunction function) { CurrentSymbol() = function ? function->name.c_str() : nullptr; }
  ~NamedLaunch() { CurrentSymbol() = nullptr; }
};

std::atomic<bool> torn_down{false};

// Libraries that a program loads late register their exit handlers after the tool's, so theirs run first.
void TearDownAtExit() {
  [[maybe_unused]] static const int registered = std::atexit([] {
    torn_down = true;
    SleepNs(100 * kMillisecond);
  });
}

CUresult Synchronize(CUstream stream) {
  if (IsDefault(stream) ? SpoilsCapture() : stream->capture && SpoilsCapture()) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  const CUcontext context = CurrentContext();
  context->WaitFor(IsDefault(stream) ? Load(context->shared->submitted) : stream->operations.load());
  return CUDA_SUCCESS;
}

// Copies have engines of their own, so they take none of the GPU's time. No bytes move.
CUresult Copy(size_t bytes) {
  const CUresult result = Synchronize(nullptr);
  const std::shared_ptr<Work> work = NewWork(Work::kCopy, nullptr);
  work->bytes = bytes;
  work->start_ns = NowNs() - kMicrosecond;
  work->end_ns = NowNs();
  if (Tool* tool = ThisProcess().tool; tool && result == CUDA_SUCCESS) tool->OnWork(work);
  return result;
}

}  // namespace

bool gpu_double::IsTornDown() { return torn_down; }

#define SHAPE unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared
#define KERNEL function, gx, gy, gz, bx, by, bz, shared, stream, arguments

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (Fault("teardownAtExit")) TearDownAtExit();
  return Call(CALL(cuModuleLoadData, kNeedsContext, module, image), [&](auto&) {
    if (!std::strstr(static_cast<const char*>(image), ".entry")) return CUDA_ERROR_INVALID_PTX;
    return *module = Keep(new CUmod_st{static_cast<const char*>(image)}), CUDA_SUCCESS;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return Call(CALL(cuModuleGetFunction, kNeedsContext, function, module, name), [&](auto&) {
    if (module->ptx.find(std::string(".entry ") + name) == std::string::npos) return CUDA_ERROR_NOT_FOUND;
    return *function = Keep(new CUfunc_st{name}), CUDA_SUCCESS;
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return Call(CALL(cuStreamCreate, kNeedsContext, stream, flags),
              [&](auto&) { return *stream = Keep(new CUstream_st), CUDA_SUCCESS; });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return Call(CALL(cuStreamDestroy_v2, kNeedsContext, stream), [&](auto&) { return Check(!IsDefault(stream)); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return Call(CALL(cuStreamSynchronize, kNeedsContext, stream), [&](auto&) { return Synchronize(stream); });
}

CUresult cuCtxSynchronize() {
  return Call(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, "cuCtxSynchronize", kNeedsContext, 0,
              [](auto&) { return Synchronize(nullptr); });
}

CUresult cuLaunchKernel(CUfunction function, SHAPE, CUstream stream, void** arguments, void** extra) {
  const NamedLaunch named(function);
  return Call(CALL(cuLaunchKernel, kNeedsContext, KERNEL, extra),
              [&](auto&) { return Launch(function, stream, arguments); });
}

CUresult cuLaunchKernel_ptsz(CUfunction function, SHAPE, CUstream stream, void** arguments, void** extra) {
  const NamedLaunch named(function);
  return Call(CALL(cuLaunchKernel_ptsz, kNeedsContext, KERNEL, extra),
              [&](auto&) { return Launch(function, stream, arguments); });
}

CUresult cuLaunchCooperativeKernel(CUfunction function, SHAPE, CUstream stream, void** arguments) {
  const NamedLaunch named(function);
  return Call(CALL(cuLaunchCooperativeKernel, kNeedsContext, KERNEL),
              [&](auto&) { return Launch(function, stream, arguments); });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  const NamedLaunch named(function);
  return Call(CALL(cuLaunchKernelEx, kNeedsContext, config, function, arguments, extra),
              [&](auto&) { return config ? Launch(function, config->hStream, arguments) : CUDA_ERROR_INVALID_VALUE; });
}

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS* launches, unsigned count, unsigned flags) {
  return Call(CALL(cuLaunchCooperativeKernelMultiDevice, kNeedsContext, launches, count, flags), [&](auto&) {
    return count == 1 ? Launch(launches->function, launches->hStream, launches->kernelParams)
                      : CUDA_ERROR_NOT_SUPPORTED;
  });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return Call(CALL(cuStreamBeginCapture_v2, kNeedsContext, stream, mode), [&](auto&) {
    if (IsDefault(stream) || stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    stream->capture = Keep(new CUgraph_st{{}, ThisProcess().spoiled_captures});
    ++ThisProcess().open_captures;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return Call(CALL(cuStreamEndCapture, kNeedsContext, stream, graph), [&](auto&) {
    if (IsDefault(stream) || !stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    --ThisProcess().open_captures;
    *graph = std::exchange(stream->capture, nullptr);
    return Check((*graph)->spoiled_before == ThisProcess().spoiled_captures, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* runnable, CUgraph graph, unsigned long long flags) {
  return Call(CALL(cuGraphInstantiateWithFlags, kNeedsContext, runnable, graph, flags),
              [&](auto&) { return *runnable = Keep(new CUgraphExec_st{graph->task}), CUDA_SUCCESS; });
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  return Call(CALL(cuGraphLaunch, kNeedsContext, graph, stream),
              [&](auto&) { return Enqueue(stream, Work::kGraph, "graph node", graph->task); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return Call(CALL(cuEventCreate, kNeedsContext, event, flags),
              [&](auto&) { return *event = Keep(new CUevent_st{!(flags & CU_EVENT_DISABLE_TIMING)}), CUDA_SUCCESS; });
}

// An event is an operation of its own, so it takes its time when the context next has the GPU.
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return Call(CALL(cuEventRecord, kNeedsContext, event, stream), [&](auto&) {
    event->mark = std::make_shared<Work>();
    event->operations = CurrentContext()->Submit(event->mark, {});
    if (!IsDefault(stream)) stream->operations = event->operations;
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return Call(CALL(cuEventSynchronize, kNeedsContext, event),
              [&](auto&) { return CurrentContext()->WaitFor(event->operations), CUDA_SUCCESS; });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  if (!start->times || !end->times || !start->mark || !end->mark) return CUDA_ERROR_INVALID_HANDLE;
  if (end->mark->end_ns == 0) return CUDA_ERROR_NOT_READY;
  return *milliseconds = (end->mark->end_ns - start->mark->end_ns) / 1e6, CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t bytes) {
  return Call(CALL(cuMemcpyHtoD_v2, kNeedsContext, to, from, bytes), [&](auto&) { return Copy(bytes); });
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t bytes) {
  return Call(CALL(cuMemcpyDtoH_v2, kNeedsContext, to, from, bytes), [&](auto&) {
    std::fill_n(static_cast<uint32_t*>(to), bytes / sizeof(uint32_t), ContentsAt(from));
    return Copy(bytes);
  });
}

}  // extern "C"
