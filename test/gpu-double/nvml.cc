// The fake libnvidia-ml, which reads the simulator's memory.
#include <algorithm>
#include <map>
#include <vector>

#include "addon/nvml_api.h"
#include "machine.h"

using namespace gpu_double;

namespace {

Machine* machine = nullptr;
bool absurd = false;
int pid_offset = 0;

int GpuOf(nvml::Device device) { return reinterpret_cast<uintptr_t>(device) - 1; }

std::vector<const SharedContext*> ContextsOn(nvml::Device device) {
  std::vector<const SharedContext*> contexts;
  for (const SharedContext& each : machine->contexts) {
    const bool is_on_card = Load(each.state) == State::kLive && Load(each.memory_bytes) > 0;
    if (is_on_card && each.gpu == GpuOf(device)) contexts.push_back(&each);
  }
  return contexts;
}

uint32_t LoadPercent(nvml::Device device) {
  uint32_t percent = 0;
  for (const SharedContext* context : ContextsOn(device)) percent += Load(context->load_percent);
  return absurd ? 37100 : std::min(percent, 100u);
}

template <typename Item>
nvml::Result List(const std::vector<Item>& found, Item* items, uint32_t* count) {
  if (std::exchange(*count, found.size()) < found.size()) return nvml::kInsufficientSize;
  std::copy(found.begin(), found.end(), items);
  return nvml::kSuccess;
}

}  // namespace

extern "C" {

nvml::Result nvmlInit_v2() {
  int fd;
  machine = OpenMachine(fd);
  absurd = Fault("absurdSamples");
  pid_offset = Fault("foreignPids") ? 5000000 : 0;
  return machine ? nvml::kSuccess : nvml::kDriverNotLoaded;
}

nvml::Result nvmlShutdown() { return nvml::kSuccess; }
const char* nvmlErrorString(int result) {
  return result == nvml::kDriverNotLoaded ? "Driver Not Loaded" : "Unknown Error";
}
nvml::Result nvmlDeviceGetCount_v2(uint32_t* count) { return *count = machine->gpu_count, nvml::kSuccess; }

nvml::Result nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return *version = Fault("cuda12") ? 12090 : 13000, nvml::kSuccess;
}

nvml::Result nvmlDeviceGetHandleByIndex_v2(uint32_t index, nvml::Device* device) {
  return *device = reinterpret_cast<nvml::Device>(uintptr_t{index} + 1), nvml::kSuccess;
}

nvml::Result nvmlDeviceGetUUID(nvml::Device device, char* text, uint32_t size) {
  return std::snprintf(text, size, "%s", UuidText(GpuOf(device)).c_str()), nvml::kSuccess;
}

nvml::Result nvmlDeviceGetName(nvml::Device, char* text, uint32_t size) {
  return std::snprintf(text, size, "Simulated GPU"), nvml::kSuccess;
}

nvml::Result nvmlDeviceGetComputeMode(nvml::Device, nvml::ComputeMode* mode) {
  *mode = Fault("exclusiveMode")    ? nvml::kExclusiveProcessMode
          : Fault("prohibitedMode") ? nvml::kProhibitedMode
                                    : nvml::kSharedMode;
  return nvml::kSuccess;
}

nvml::Result nvmlDeviceGetMemoryInfo_v2(nvml::Device device, nvml::Memory* memory) {
  if (memory->version != nvml::Memory().version) return nvml::kInvalidArgument;
  memory->total = machine->memory_bytes;
  memory->reserved = kReservedBytes;
  memory->used = machine->UsedBytes(GpuOf(device));
  memory->free = machine->FreeBytes(GpuOf(device));
  return nvml::kSuccess;
}

nvml::Result nvmlDeviceGetUtilizationRates(nvml::Device device, nvml::Utilization* rates) {
  return *rates = {LoadPercent(device), 0}, nvml::kSuccess;
}

nvml::Result nvmlDeviceGetPowerUsage(nvml::Device device, uint32_t* milliwatts) {
  return *milliwatts = 50000 + 2500 * LoadPercent(device), nvml::kSuccess;
}

nvml::Result nvmlDeviceGetTemperature(nvml::Device device, int, uint32_t* celsius) {
  return *celsius = 30 + LoadPercent(device) / 2, nvml::kSuccess;
}

nvml::Result nvmlDeviceGetComputeRunningProcesses_v3(nvml::Device device, uint32_t* count, nvml::Process* items) {
  std::vector<nvml::Process> found;
  for (const SharedContext* context : ContextsOn(device)) {
    const uint64_t bytes = absurd ? UINT64_MAX : Load(context->memory_bytes);
    found.push_back({static_cast<uint32_t>(context->pid + pid_offset), bytes, UINT32_MAX, UINT32_MAX});
  }
  return List(found, items, count);
}

// As with the real one, idle processes are left out and an empty list is an error.
nvml::Result nvmlDeviceGetProcessUtilization(nvml::Device device, nvml::ProcessSample* items, uint32_t* count,
                                             uint64_t) {
  if (Fault("noProcessSamples")) return nvml::kNotSupported;
  const uint64_t now_microseconds = ReadClockNs(CLOCK_REALTIME) / kMicrosecond;
  std::vector<nvml::ProcessSample> found;
  for (const SharedContext* context : ContextsOn(device)) {
    const uint32_t percent = absurd ? 37100 : Load(context->load_percent);
    if (percent > 0)
      found.push_back({static_cast<uint32_t>(context->pid + pid_offset), now_microseconds, percent, 0, 0, 0});
  }
  return found.empty() ? nvml::kNotFound : List(found, items, count);
}

nvml::Result nvmlGpmSampleAlloc(nvml::GpmSample* sample) {
  return *sample = reinterpret_cast<nvml::GpmSample>(new uint32_t), nvml::kSuccess;
}

nvml::Result nvmlGpmSampleFree(nvml::GpmSample sample) {
  return delete reinterpret_cast<uint32_t*>(sample), nvml::kSuccess;
}

nvml::Result nvmlGpmSampleGet(nvml::Device device, nvml::GpmSample sample) {
  if (Fault("countersForbidden")) return nvml::kNoPermission;
  return *reinterpret_cast<uint32_t*>(sample) = LoadPercent(device), nvml::kSuccess;
}

// Every kernel keeps four fifths of the SMs and a quarter of the memory's bandwidth busy.
nvml::Result nvmlGpmMetricsGet(nvml::GpmRequest* request) {
  for (uint32_t index = 0; index < request->count; ++index) {
    nvml::GpmMetric& metric = request->metrics[index];
    metric.result = nvml::kSuccess;
    metric.value = *reinterpret_cast<uint32_t*>(request->later) * (metric.id == nvml::kGpmSmUtilization ? 0.8 : 0.25);
  }
  return nvml::kSuccess;
}

}  // extern "C"
