#include "hooks/cuda/entry_calls.h"

namespace fairwarp {
namespace {

// CUDA 12's headers lack the last form, and CUDA 13's keep the others only for old programs.
struct CreateParameters {
  CUcontext* context;
  unsigned flags;
  CUdevice dev;
};

struct CreateWithAffinityParameters {
  CUcontext* context;
  const void* affinities;
  int affinity_count;
  unsigned flags;
  CUdevice dev;
};

struct CreateWithOptionsParameters {
  CUcontext* context;
  const void* options;
  unsigned flags;
  CUdevice dev;
};

template <typename Parameters>
void OnEnter(Hook& hook, const CUpti_CallbackData& call) {
  if (call.callbackSite != CUPTI_API_ENTER) return;
  const CUdevice device = static_cast<const Parameters*>(call.functionParams)->dev;
  if (hook.link().IsBarredAnywhere()) hook.link().WaitToEnter(hook.GpuOfDevice(device));
}

constexpr std::pair<std::string_view, Handler> kHandlers[] = {
    {"cuDevicePrimaryCtxRetain", OnEnter<cuDevicePrimaryCtxRetain_params>},
    {"cuCtxCreate_v2", OnEnter<CreateParameters>},
    {"cuCtxCreate_v3", OnEnter<CreateWithAffinityParameters>},
    {"cuCtxCreate_v4", OnEnter<CreateWithOptionsParameters>},
};

}  // namespace

Handler FindEntryHandler(std::string_view name) {
  for (const auto& [known, handler] : kHandlers) {
    if (name == known) return handler;
  }
  return nullptr;
}

void WaitIfBarred(Hook& hook, const CUpti_CallbackData& call) {
  if (call.callbackSite != CUPTI_API_ENTER || !hook.link().IsBarredAnywhere()) return;
  hook.link().WaitToEnter(hook.GpuOfContext(call));
}

}  // namespace fairwarp
