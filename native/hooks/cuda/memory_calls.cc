// The driver calls that allocate, free and report device memory.
#include <cstring>

#include "hooks/cuda/callback.h"
#include "hooks/cuda/hook.h"

namespace fairwarp {
namespace {

using Kind = MemoryCap::Kind;

// Larger than any card, and small enough that sums of it cannot overflow.
constexpr double kMostBytes = 1e15;
// What the entry of an allocation leaves for its exit: this, or the bytes reserved and the GPU.
constexpr uint64_t kRefused = UINT64_MAX;

struct Request {
  Kind kind;
  void* result;  // A pointer or handle, 64 bits in every case.
  double bytes;
  int gpu;
};

// CUPTI declares the parameters const. See memory_cap.h.
template <typename Parameters>
Parameters& ParametersOf(const CUpti_CallbackData& call) {
  return *static_cast<Parameters*>(const_cast<void*>(call.functionParams));
}

// Each kind of allocation says what it asks for, and how to make it ask for nothing. Never for too much instead: an
// oversized managed request can hang the GPU.
struct Linear {
  using Parameters = cuMemAlloc_v2_params;  // The managed, stream-ordered and pool forms begin with the same fields.
  static Request Read(Hook& hook, const CUpti_CallbackData& call, const Parameters& given) {
    return {Kind::kPointer, given.dptr, static_cast<double>(given.bytesize), hook.GpuOfContext(call)};
  }
  static void Empty(Parameters& given) { given.bytesize = 0; }
};

// During a capture this only adds a node to a graph, whose memory is left to the watchdog.
struct StreamOrdered : Linear {
  static Request Read(Hook& hook, const CUpti_CallbackData& call, const Parameters& given) {
    Request request = Linear::Read(hook, call, given);
    if (hook.IsCapturing()) request.gpu = kNoGpu;
    return request;
  }
};

struct Pitched {
  using Parameters = cuMemAllocPitch_v2_params;
  static Request Read(Hook& hook, const CUpti_CallbackData& call, const Parameters& given) {
    return {Kind::kPointer, given.dptr, static_cast<double>(given.WidthInBytes) * given.Height,
            hook.GpuOfContext(call)};
  }
  static void Empty(Parameters& given) { given.WidthInBytes = 0; }
};

struct Physical {
  using Parameters = cuMemCreate_params;
  static Request Read(Hook& hook, const CUpti_CallbackData&, const Parameters& given) {
    const bool on_device = given.prop && given.prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    const int gpu = on_device ? hook.GpuOfDevice(given.prop->location.id) : kNoGpu;
    return {Kind::kHandle, given.handle, static_cast<double>(given.size), gpu};
  }
  static void Empty(Parameters& given) { given.size = 0; }
};

// Formats that are not listed are packed or compressed. They count for little here, and the watchdog sees the rest.
template <typename Shape>
double PlaneBytes(const Shape& shape) {
  const auto is = [&](auto... formats) { return ((shape.Format == formats) || ...); };
  const int bytes = is(CU_AD_FORMAT_FLOAT, CU_AD_FORMAT_SIGNED_INT32, CU_AD_FORMAT_UNSIGNED_INT32)  ? 4
                    : is(CU_AD_FORMAT_HALF, CU_AD_FORMAT_SIGNED_INT16, CU_AD_FORMAT_UNSIGNED_INT16) ? 2
                    : is(CU_AD_FORMAT_SIGNED_INT8, CU_AD_FORMAT_UNSIGNED_INT8)                      ? 1
                                                                                                    : 0;
  return static_cast<double>(shape.Width) * std::max<size_t>(shape.Height, 1) * shape.NumChannels * bytes;
}

double ArrayBytes(const CUDA_ARRAY_DESCRIPTOR& shape) { return PlaneBytes(shape); }

double ArrayBytes(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  const bool backed_later = shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING);
  return backed_later ? 0 : PlaneBytes(shape) * std::max<size_t>(shape.Depth, 1);
}

template <Kind kKind, typename Shape>
struct Array {
  struct Parameters {
    void* handle;
    const Shape* shape;
  };
  static Request Read(Hook& hook, const CUpti_CallbackData& call, const Parameters& given) {
    return {kKind, given.handle, given.shape ? ArrayBytes(*given.shape) : 0, hook.GpuOfContext(call)};
  }
  static void Empty(Parameters& given) {
    static const Shape nothing{};
    given.shape = &nothing;
  }
};

uint64_t ValueAt(const void* result) {
  uint64_t value;
  std::memcpy(&value, result, sizeof value);
  return value;
}

template <typename Form>
void OnAllocate(Hook& hook, const CUpti_CallbackData& call) {
  auto& parameters = ParametersOf<typename Form::Parameters>(call);
  const Request request = Form::Read(hook, call, parameters);
  uint64_t& note = *call.correlationData;
  if (IsEntry(call)) {
    const int64_t bytes = std::min(request.bytes, kMostBytes);
    const bool counts = request.gpu != kNoGpu && request.result && bytes > 0;
    note = !counts ? 0 : hook.memory().Reserve(request.gpu, bytes) ? bytes * kMaxGpus + request.gpu : kRefused;
    if (note != kRefused) return;
    Form::Empty(parameters);
    std::memset(request.result, 0, sizeof(uint64_t));
  } else if (note == kRefused) {
    const uint64_t made = HasSucceeded(call) ? ValueAt(request.result) : 0;
    if (made != 0) hook.memory().FreeLater({request.kind, made}, call.context);
    // Freeing during a capture would invalidate it, so the collector does that afterwards.
    if (made != 0 && !hook.IsCapturing()) hook.memory().AwaitFreeRefused();
    std::memset(request.result, 0, sizeof(uint64_t));
    ResultOf(call) = CUDA_ERROR_OUT_OF_MEMORY;
  } else if (note != 0 && HasSucceeded(call)) {
    hook.memory().Track({request.kind, ValueAt(request.result)}, note % kMaxGpus, note / kMaxGpus, call.context);
  } else if (note != 0) {
    hook.memory().Unreserve(note % kMaxGpus, note / kMaxGpus);
  }
}

// At the entry, because by the exit another thread may have been given the same address.
template <Kind kKind>
void OnFree(Hook& hook, const CUpti_CallbackData& call) {
  if (IsEntry(call)) hook.memory().Release({kKind, ValueAt(call.functionParams)});
}

void OnMap(Hook& hook, const CUpti_CallbackData& call) {
  const auto& given = ParametersOf<cuMemMap_params>(call);
  if (HasSucceeded(call)) hook.memory().Map(given.ptr, given.handle);
}

void OnUnmap(Hook& hook, const CUpti_CallbackData& call) {
  const auto& given = ParametersOf<cuMemUnmap_params>(call);
  if (IsEntry(call)) hook.memory().Unmap(given.ptr, given.size);
}

void OnRetain(Hook& hook, const CUpti_CallbackData& call) {
  const auto& given = ParametersOf<cuMemRetainAllocationHandle_params>(call);
  if (HasSucceeded(call)) hook.memory().Retain({Kind::kHandle, *given.handle});
}

// Programs that size themselves by the card, as JAX and vLLM do, then size themselves by the cap.
void OnGetInfo(Hook& hook, const CUpti_CallbackData& call) {
  const auto& given = ParametersOf<cuMemGetInfo_v2_params>(call);
  if (!HasSucceeded(call) || hook.memory().cap_bytes() <= 0) return;
  const int gpu = hook.GpuOfContext(call);
  if (given.total) *given.total = std::min<size_t>(*given.total, hook.memory().cap_bytes());
  if (given.free && gpu != kNoGpu) *given.free = std::min<size_t>(*given.free, hook.memory().RoomBytes(gpu));
}

void OnTotalMemory(Hook& hook, const CUpti_CallbackData& call) {
  const auto& given = ParametersOf<cuDeviceTotalMem_v2_params>(call);
  if (!HasSucceeded(call) || hook.memory().cap_bytes() <= 0) return;
  *given.bytes = std::min<size_t>(*given.bytes, hook.memory().cap_bytes());
  if (IsTestingDriver()) ResultOf(call) = CUDA_ERROR_OUT_OF_MEMORY;
}

void OnAllocateManaged(Hook& hook, const CUpti_CallbackData& call) {
  hook.swap().RuleOut(SwapState::kManagedMemory);
  OnAllocate<Linear>(hook, call);
}

void OnShareMemory(Hook& hook, const CUpti_CallbackData&) { hook.swap().RuleOut(SwapState::kSharedMemory); }

constexpr std::pair<std::string_view, Handler> kHandlers[] = {
    {"cuMemAlloc_v2", OnAllocate<Linear>},
    {"cuMemAllocManaged", OnAllocateManaged},
    {"cuMemAllocAsync", OnAllocate<StreamOrdered>},
    {"cuMemAllocFromPoolAsync", OnAllocate<StreamOrdered>},
    {"cuMemAllocPitch_v2", OnAllocate<Pitched>},
    {"cuMemCreate", OnAllocate<Physical>},
    {"cuArrayCreate_v2", OnAllocate<Array<Kind::kArray, CUDA_ARRAY_DESCRIPTOR>>},
    {"cuArray3DCreate_v2", OnAllocate<Array<Kind::kArray, CUDA_ARRAY3D_DESCRIPTOR>>},
    {"cuMipmappedArrayCreate", OnAllocate<Array<Kind::kMipmap, CUDA_ARRAY3D_DESCRIPTOR>>},
    {"cuMemFree_v2", OnFree<Kind::kPointer>},
    {"cuMemFreeAsync", OnFree<Kind::kPointer>},
    {"cuMemRelease", OnFree<Kind::kHandle>},
    {"cuArrayDestroy", OnFree<Kind::kArray>},
    {"cuMipmappedArrayDestroy", OnFree<Kind::kMipmap>},
    {"cuMemMap", OnMap},
    {"cuMemUnmap", OnUnmap},
    {"cuMemRetainAllocationHandle", OnRetain},
    {"cuMemGetInfo_v2", OnGetInfo},
    {"cuDeviceTotalMem_v2", OnTotalMemory},
};

}  // namespace

Handler FindMemoryHandler(std::string_view name) {
  for (const auto& [known, handler] : kHandlers) {
    if (name == known) return handler;
  }
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  return has("cuIpc") || has("ShareableHandle") ? OnShareMemory : nullptr;
}

}  // namespace fairwarp
