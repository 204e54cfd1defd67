// The few NVML types that Fairwarp uses, declared here because nvml.h does not come with the driver.
// test/native/nvml_layout.cc checks them against that header wherever it is installed.
#pragma once

#include <cstdint>

namespace fairwarp::nvml {

using Device = struct OpaqueDevice*;
using GpmSample = struct OpaqueGpmSample*;

enum Result : int {
  kSuccess = 0,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNoPermission = 4,
  kNotFound = 6,
  kInsufficientSize = 7,
  kDriverNotLoaded = 9,
  kFunctionNotFound = 13,
};

struct MemoryV1 {
  uint64_t total, free, used;
};

struct Memory {
  uint32_t version = sizeof(Memory) | 2 << 24;
  uint64_t total = 0, reserved = 0, free = 0, used = 0;
};

struct Utilization {
  uint32_t gpu, memory;
};

struct Process {
  uint32_t pid;
  uint64_t used_bytes;
  uint32_t gpu_instance, compute_instance;
};

struct ProcessSample {
  uint32_t pid;
  uint64_t at_microseconds;
  uint32_t sm_percent, memory_percent, encoder_percent, decoder_percent;
};

enum ComputeMode : int { kSharedMode = 0, kProhibitedMode = 2, kExclusiveProcessMode = 3 };

constexpr uint32_t kGpmSmUtilization = 2;
constexpr uint32_t kGpmDramBandwidth = 10;

struct GpmMetric {
  uint32_t id;
  Result result;
  double value;
  char* names[3];
};

struct GpmRequest {
  uint32_t version = 1;
  uint32_t count = 0;
  GpmSample earlier = nullptr, later = nullptr;
  GpmMetric metrics[512] = {};  // The real array grows with each release.
};

}  // namespace fairwarp::nvml
