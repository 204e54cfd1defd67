// The fake libcuda: starting up, devices and contexts.
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <sstream>

namespace gpu_double {
namespace {

thread_local int callback_depth = 0;
std::mutex contexts_mutex;

bool IsDevice(CUdevice device) { return device >= 0 && device < static_cast<int>(ThisProcess().devices.size()); }

// As in CUDA, the list ends at the first name that matches no GPU.
void FindVisibleDevices(Process& process, int gpu_count) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  const bool reversed = Fault("fastestLast") && !(order && std::string(order) == "PCI_BUS_ID");
  const auto number_of = [&](int gpu) { return std::to_string(reversed ? gpu_count - 1 - gpu : gpu); };
  std::istringstream names(visible ? visible : "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15");
  for (std::string name; std::getline(names, name, ',');) {
    int gpu = 0;
    while (gpu < gpu_count && name != number_of(gpu) && name != UuidText(gpu)) ++gpu;
    if (gpu == gpu_count) return;
    CUctx_st& context = process.devices.emplace_back();
    context.device = process.devices.size() - 1;
    context.gpu = gpu;
  }
}

void Inject() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* library = path && *path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  const auto start = reinterpret_cast<int (*)()>(library ? dlsym(library, "InitializeInjection") : nullptr);
  if (library && !start) Misuse("no InitializeInjection in ", path);
  const InsideCallback inside;
  if (start && start() != 1) Misuse("InitializeInjection failed");
}

CUresult Initialize() {
  Process& process = ThisProcess();
  Machine* machine = OpenMachine(process.fd);
  if (machine) FindVisibleDevices(process, machine->gpu_count);
  if (process.devices.empty()) return CUDA_ERROR_NO_DEVICE;
  pthread_atfork(nullptr, nullptr, [] { ThisProcess().machine = nullptr; });
  Inject();
  process.machine = machine;
  return CUDA_SUCCESS;
}

CUresult Open(CUctx_st& context) {
  Process& process = ThisProcess();
  if (Fault("exclusiveMode") && process.machine->UsedBytes(context.gpu) > 0) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  if (process.machine->FreeBytes(context.gpu) < kContextBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  for (int index = 0; index < kMostContexts; ++index) {
    SharedContext& shared = process.machine->contexts[index];
    if (!Replace(shared.state, State::kFree, State::kClaimed)) continue;
    // Unlike an open-file lock, this kind is not inherited by a forked child.
    struct flock lock = {F_WRLCK, SEEK_SET, index, 1, 0};
    if (fcntl(process.fd, F_SETLK, &lock) != 0) continue;
    const char* label = std::getenv("GPU_DOUBLE_LABEL");
    if (!label) label = std::getenv("FAIRWARP_JOB_ID");
    std::snprintf(shared.label, sizeof shared.label, "%s", label ? label : "");
    shared.pid = getpid();
    shared.gpu = context.gpu;
    shared.memory_bytes = kContextBytes;
    shared.contents = {};
    shared.submitted = shared.scheduled = shared.busy_ns = shared.waiters = shared.load_percent = 0;
    shared.flushes = shared.spin_ns = shared.useful_until_ns = shared.longest_stall_ns = 0;
    Store(shared.state, State::kLive);
    Add(shared.memory_bytes, static_cast<int64_t>(Fault("extraContextBytes")));
    process.machine->Ring();
    const std::lock_guard<std::mutex> guard(context.mutex);
    context.shared = &shared;
    context.uid = ++process.correlations;
    context.harvested = context.pooled_bytes = 0;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_OUT_OF_MEMORY;
}

void Close(CUctx_st& context) {
  if (!context.shared) return;
  context.WaitFor(Load(context.shared->submitted));
  if (Tool* tool = ThisProcess().tool) tool->OnContextEnding(&context);
  const std::lock_guard<std::mutex> guard(context.mutex);
  context.Harvest();
  struct flock lock = {F_UNLCK, SEEK_SET, context.shared - ThisProcess().machine->contexts, 1, 0};
  Store(std::exchange(context.shared, nullptr)->state, State::kClosed);
  fcntl(ThisProcess().fd, F_SETLK, &lock);
  ThisProcess().machine->Ring();
}

// The body of a call about one device.
template <typename Action>
auto OnDevice(CUdevice device, Action action) {
  return [=](const auto&) {
    if (!IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
    const std::lock_guard<std::mutex> lock(contexts_mutex);
    return action(ThisProcess().devices[device]);
  };
}

}  // namespace

Process& ThisProcess() {
  static Process& process = *new Process;
  return process;
}

CUcontext& CurrentContext() {
  thread_local CUcontext context = nullptr;
  return context;
}

uint32_t& CurrentCorrelation() {
  thread_local uint32_t correlation = 0;
  return correlation;
}

const char*& CurrentSymbol() {
  thread_local const char* symbol = nullptr;
  return symbol;
}

InsideCallback::InsideCallback() { ++callback_depth; }
InsideCallback::~InsideCallback() { --callback_depth; }
bool IsInsideCallback() { return callback_depth > 0; }
void SetTool(Tool* tool) { ThisProcess().tool = tool; }
bool IsOnHost() { return ThisProcess().checkpoint == Checkpoint::kOnHost; }
int DeviceOf(CUcontext context) { return context->device; }

void CountFlush() {
  for (CUctx_st& context : ThisProcess().devices) {
    const std::lock_guard<std::mutex> lock(context.mutex);
    if (context.shared) Add(context.shared->flushes, 1);
  }
}

void Harvest() {
  for (CUctx_st& context : ThisProcess().devices) {
    const std::lock_guard<std::mutex> lock(context.mutex);
    context.Harvest();
  }
}

}  // namespace gpu_double

using namespace gpu_double;

extern "C" {

CUresult cuInit(unsigned) {
  if (IsInsideCallback()) Misuse("a callback called cuInit");
  static const CUresult result = Initialize();
  return result == CUDA_SUCCESS && !ThisProcess().machine ? CUDA_ERROR_NOT_INITIALIZED : result;
}

CUresult cuDriverGetVersion(int* version) { return *version = Fault("cuda12") ? 12090 : 13000, CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_SUCCESS               ? "CUDA_SUCCESS"
          : error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == CUDA_ERROR_NO_DEVICE     ? "CUDA_ERROR_NO_DEVICE"
                                              : "CUDA_ERROR_UNKNOWN";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuDeviceGetCount(int* count) {
  return Call(CALL(cuDeviceGetCount, kNeedsDriver, count),
              [&](auto&) { return *count = ThisProcess().devices.size(), CUDA_SUCCESS; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Call(CALL(cuDeviceGet, kNeedsDriver, device, ordinal),
              OnDevice(ordinal, [=](auto&) { return *device = ordinal, CUDA_SUCCESS; }));
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return Call(CALL(cuDeviceGetName, kNeedsDriver, name, size, device),
              OnDevice(device, [=](auto&) { return Check(std::snprintf(name, size, "Simulated GPU") < size); }));
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return Call(CALL(cuDeviceGetUuid_v2, kNeedsDriver, uuid, device), OnDevice(device, [=](CUctx_st& context) {
                return std::memset(uuid, 0xd0 + context.gpu, sizeof *uuid), CUDA_SUCCESS;
              }));
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  return Call(CALL(cuDeviceTotalMem_v2, kNeedsDriver, bytes, device), OnDevice(device, [=](auto&) {
                return *bytes = ThisProcess().machine->memory_bytes - kReservedBytes, CUDA_SUCCESS;
              }));
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  return Call(CALL(cuDevicePrimaryCtxSetFlags_v2, kNeedsDriver, device, flags),
              OnDevice(device, [=](CUctx_st& context) { return context.flags = flags, CUDA_SUCCESS; }));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return Call(CALL(cuDevicePrimaryCtxRetain, kNeedsDriver, handle, device), OnDevice(device, [=](CUctx_st& context) {
                ++context.references;
                *handle = &context;
                return context.shared ? CUDA_SUCCESS : Open(context);
              }));
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return Call(CALL(cuDevicePrimaryCtxRelease_v2, kNeedsDriver, device), OnDevice(device, [](CUctx_st& context) {
                if (context.references == 0) return CUDA_ERROR_INVALID_CONTEXT;
                if (--context.references == 0) Close(context);
                return CUDA_SUCCESS;
              }));
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return Call(CALL(cuDevicePrimaryCtxReset_v2, kNeedsDriver, device),
              OnDevice(device, [](CUctx_st& context) { return Close(context), CUDA_SUCCESS; }));
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return Call(CALL(cuCtxSetCurrent, kNeedsDriver, context),
              [&](auto&) { return CurrentContext() = context, CUDA_SUCCESS; });
}

}  // extern "C"
