// Compiles only if native/addon/nvml_api.h agrees with NVIDIA's header.
#include <nvml.h>

#include <cstddef>

#include "addon/nvml_api.h"

namespace fairwarp::nvml {

#define SAME_PLACE(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && sizeof(Ours::ours) == sizeof(Theirs::theirs))

static_assert(int{kNotFound} == NVML_ERROR_NOT_FOUND && int{kInsufficientSize} == NVML_ERROR_INSUFFICIENT_SIZE);
static_assert(int{kProhibitedMode} == NVML_COMPUTEMODE_PROHIBITED);
static_assert(int{kExclusiveProcessMode} == NVML_COMPUTEMODE_EXCLUSIVE_PROCESS);
static_assert(Memory().version == nvmlMemory_v2);
SAME_PLACE(Memory, total, nvmlMemory_v2_t, total);
SAME_PLACE(Memory, reserved, nvmlMemory_v2_t, reserved);
SAME_PLACE(Memory, used, nvmlMemory_v2_t, used);
SAME_PLACE(MemoryV1, used, nvmlMemory_t, used);
SAME_PLACE(Utilization, gpu, nvmlUtilization_t, gpu);
static_assert(sizeof(Process) == sizeof(nvmlProcessInfo_t));
SAME_PLACE(Process, used_bytes, nvmlProcessInfo_t, usedGpuMemory);
static_assert(sizeof(ProcessSample) == sizeof(nvmlProcessUtilizationSample_t));
SAME_PLACE(ProcessSample, sm_percent, nvmlProcessUtilizationSample_t, smUtil);
static_assert(kGpmSmUtilization == NVML_GPM_METRIC_SM_UTIL && kGpmDramBandwidth == NVML_GPM_METRIC_DRAM_BW_UTIL);
static_assert(sizeof(GpmMetric) == sizeof(nvmlGpmMetric_t) && sizeof(GpmRequest) >= sizeof(nvmlGpmMetricsGet_t));
static_assert(GpmRequest().version == NVML_GPM_METRICS_GET_VERSION);
SAME_PLACE(GpmMetric, value, nvmlGpmMetric_t, value);
SAME_PLACE(GpmRequest, later, nvmlGpmMetricsGet_t, sample2);

}  // namespace fairwarp::nvml
