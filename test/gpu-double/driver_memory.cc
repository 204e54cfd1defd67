// The fake libcuda: device memory, of which only the sizes and one word of each allocation exist.
#include <map>

#include "driver.h"

using namespace gpu_double;

namespace {

struct Block {
  CUcontext context;
  int64_t bytes;
  int references;
};

constexpr uint64_t kAddressStep = uint64_t{1} << 40;

std::mutex mutex;
std::map<uint64_t, Block> blocks;
std::map<CUdeviceptr, uint64_t> mappings;
uint64_t next_address = kAddressStep;

template <typename Handle>
CUresult Allocate(Handle* handle, CUcontext context, size_t bytes, int64_t from_pool = 0) {
  const std::lock_guard<std::mutex> lock(mutex);
  if (!handle || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (context) {
    const int64_t new_bytes = bytes - from_pool;
    if (bytes > INT64_MAX || new_bytes > ThisProcess().machine->FreeBytes(context->gpu))
      return CUDA_ERROR_OUT_OF_MEMORY;
    Add(context->shared->memory_bytes, new_bytes);
    context->pooled_bytes -= from_pool;
  }
  blocks[next_address] = {context, static_cast<int64_t>(bytes), 1};
  *handle = Handle(std::exchange(next_address, next_address + kAddressStep));
  return CUDA_SUCCESS;
}

CUresult Free(uint64_t handle, bool to_pool = false) {
  const std::lock_guard<std::mutex> lock(mutex);
  const auto found = blocks.find(handle);
  if (found == blocks.end()) return CUDA_ERROR_INVALID_VALUE;
  auto& [context, bytes, references] = found->second;
  if (--references > 0) return CUDA_SUCCESS;
  if (context && to_pool) context->pooled_bytes += bytes;
  if (context && !to_pool) Add(context->shared->memory_bytes, -bytes);
  blocks.erase(found);
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return Call(CALL(cuMemGetInfo_v2, kNeedsContext, free, total), [&](auto&) {
    *free = ThisProcess().machine->FreeBytes(CurrentContext()->gpu);
    *total = ThisProcess().machine->memory_bytes - kReservedBytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, size_t bytes) {
  return Call(CALL(cuMemAlloc_v2, kNeedsContext, pointer, bytes), [](auto& given) {
    return SpoilsCapture() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                           : Allocate(given.dptr, CurrentContext(), given.bytesize);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* pointer, size_t bytes, unsigned flags) {
  return Call(CALL(cuMemAllocManaged, kNeedsContext, pointer, bytes, flags), [&](auto& given) {
    if (given.bytesize > bytes) Misuse("a tool enlarged a managed allocation");
    ThisProcess().has_managed_memory = true;
    return Allocate(given.dptr, CurrentContext(), given.bytesize);
  });
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* pointer, size_t* pitch, size_t width, size_t height, unsigned element) {
  return Call(CALL(cuMemAllocPitch_v2, kNeedsContext, pointer, pitch, width, height, element), [](auto& given) {
    *given.pPitch = (given.WidthInBytes + 511) / 512 * 512;
    return Allocate(given.dptr, CurrentContext(), *given.pPitch * given.Height);
  });
}

CUresult cuMemsetD32_v2(CUdeviceptr pointer, unsigned word, size_t count) {
  return Call(CALL(cuMemsetD32_v2, kNeedsContext, pointer, word, count),
              [&](auto&) { return ContentsAt(pointer) = word, CUDA_SUCCESS; });
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  return Call(CALL(cuMemFree_v2, kNeedsContext, pointer),
              [&](auto&) { return SpoilsCapture() ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : Free(pointer); });
}

CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t bytes, CUstream stream) {
  return Call(CALL(cuMemAllocAsync, kNeedsContext, pointer, bytes, stream), [](auto& given) {
    if (given.bytesize == 0) return *given.dptr = 0, CUDA_SUCCESS;
    const CUcontext context = CurrentContext();
    return Allocate(given.dptr, context, given.bytesize, std::min<size_t>(context->pooled_bytes, given.bytesize));
  });
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  return Call(CALL(cuMemFreeAsync, kNeedsContext, pointer, stream), [&](auto&) { return Free(pointer, true); });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  return Call(CALL(cuMemCreate, kNeedsContext, handle, bytes, properties, flags), [](auto& given) {
    const CUmemLocation& location = given.prop->location;
    const bool on_device = location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    return Allocate(given.handle, on_device ? &ThisProcess().devices.at(location.id) : nullptr, given.size);
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return Call(CALL(cuMemRelease, kNeedsDriver, handle), [&](auto&) { return Free(handle); });
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return Call(CALL(cuMemMap, kNeedsDriver, address, bytes, offset, handle, flags), [&](auto&) {
    const std::lock_guard<std::mutex> lock(mutex);
    return Check(blocks.count(handle) && mappings.emplace(address, handle).second && ++blocks[handle].references);
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return Call(CALL(cuMemUnmap, kNeedsDriver, address, bytes), [&](auto&) {
    std::unique_lock<std::mutex> lock(mutex);
    const auto mapping = mappings.extract(address);
    lock.unlock();
    return mapping ? Free(mapping.mapped()) : CUDA_ERROR_INVALID_VALUE;
  });
}

// Every array is taken to hold floats.
CUresult cuArrayCreate_v2(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  return Call(CALL(cuArrayCreate_v2, kNeedsContext, array, shape), [](auto& given) {
    const CUDA_ARRAY_DESCRIPTOR& asked = *given.pAllocateArray;
    return Allocate(given.pHandle, CurrentContext(), asked.Width * asked.Height * asked.NumChannels * sizeof(float));
  });
}

CUresult cuArrayDestroy(CUarray array) {
  return Call(CALL(cuArrayDestroy, kNeedsContext, array), [&](auto&) { return Free(uint64_t(array)); });
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
  return Call(CALL(cuMipmappedArrayDestroy, kNeedsContext, array), [&](auto&) { return Free(uint64_t(array)); });
}

}  // extern "C"
