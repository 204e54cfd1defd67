// The memory steps of gpu-job. Each is a name, or "name=bytes", and prints the driver's answer and the memory then
// free.
#pragma once

#include <cuda.h>

#include <functional>
#include <vector>

#include "machine.h"

namespace gpu_double {

class MemorySteps {
 public:
  CUresult Run(const std::string& name, size_t bytes) {
    CUdeviceptr pointer = 0;
    size_t pitch;
    const auto free_pointer = [&] { return [pointer] { return cuMemFree(pointer); }; };
    CUresult result;
    if (name == "alloc") return result = cuMemAlloc(&pointer, bytes), Keep(result, free_pointer());
    if (name == "managed") return result = cuMemAllocManaged(&pointer, bytes, 1), Keep(result, free_pointer());
    if (name == "pitch")
      return result = cuMemAllocPitch(&pointer, &pitch, 1024, bytes / 1024, 4), Keep(result, free_pointer());
    if (name == "async") {
      result = cuMemAllocAsync(&pointer, bytes, nullptr);
      return Keep(result, [pointer] { return cuMemFreeAsync(pointer, nullptr); });
    }
    if (name == "array") return CreateArray(bytes);
    if (name == "mapped") return CreateMapped(bytes, CU_MEM_LOCATION_TYPE_DEVICE);
    if (name == "mappedHost") return CreateMapped(bytes, static_cast<CUmemLocationType>(2));
    if (name == "freeUnknown") return cuMemFree(12345);
    if (name == "reset") return Reset();
    if (name != "free" || undo_.empty()) Misuse("no such memory step: ", name.c_str());
    result = undo_.back()();
    undo_.pop_back();
    return result;
  }

 private:
  CUresult Keep(CUresult result, std::function<CUresult()> undo) {
    if (result == CUDA_SUCCESS) undo_.push_back(std::move(undo));
    return result;
  }

  CUresult CreateArray(size_t bytes) {
    CUarray array = nullptr;
    const CUDA_ARRAY_DESCRIPTOR shape = {1024, bytes / 4096, CU_AD_FORMAT_FLOAT, 1};
    const CUresult result = cuArrayCreate(&array, &shape);
    return Keep(result, [array] { return cuArrayDestroy(array); });
  }

  // As PyTorch's expandable segments may: the handle is released at once, and the mapping keeps the memory.
  CUresult CreateMapped(size_t bytes, CUmemLocationType location) {
    CUmemGenericAllocationHandle handle = 0;
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = location;
    const CUdeviceptr address = (undo_.size() + 1) << 40;
    CUresult result = cuMemCreate(&handle, bytes, &properties, 0);
    if (result == CUDA_SUCCESS) result = cuMemMap(address, bytes, 0, handle, 0);
    if (result == CUDA_SUCCESS) result = cuMemRelease(handle);
    return Keep(result, [=] { return cuMemUnmap(address, bytes); });
  }

  CUresult Reset() {
    CUcontext context;
    undo_.clear();
    const CUresult result = cuDevicePrimaryCtxReset(0);
    return result == CUDA_SUCCESS ? cuDevicePrimaryCtxRetain(&context, 0) : result;
  }

  std::vector<std::function<CUresult()>> undo_;
};

inline void RunMemorySteps(const std::vector<std::string>& steps) {
  MemorySteps runner;
  for (const std::string& step : steps) {
    const size_t equals = step.find('=');
    const CUresult result =
        runner.Run(step.substr(0, equals), equals == step.npos ? 0 : std::stoull(step.substr(equals + 1)));
    size_t free = 0, total = 0;
    cuMemGetInfo(&free, &total);
    std::printf("{\"result\":%d,\"freeBytes\":%zu,\"totalBytes\":%zu}\n", result, free, total);
    std::fflush(stdout);
  }
}

}  // namespace gpu_double
