// The driver calls that copy. Their bytes are counted here, which needs no tracing.
#include "hooks/cuda/callback.h"
#include "hooks/cuda/hook.h"

namespace fairwarp {
namespace {

// A copy from or to ordinary host memory passes through the driver's own buffers, which is real work for a core. It
// goes at least this fast, and whatever else the call burns is spinning for the GPU's queue.
constexpr uint64_t kStagedBytesPerNs = 4;
// Larger than any card, and small enough that sums of it cannot overflow.
constexpr double kMostBytes = 1e13;

// The forms that take a stream begin with the same fields, and so do those between host and device.
double Linear(const CUpti_CallbackData& call) { return GivenTo<cuMemcpy_params>(call).ByteCount; }
double Peer(const CUpti_CallbackData& call) { return GivenTo<cuMemcpyPeer_params>(call).ByteCount; }

double Planar(const CUpti_CallbackData& call) {
  const CUDA_MEMCPY2D* shape = GivenTo<cuMemcpy2D_v2_params>(call).pCopy;
  return shape ? static_cast<double>(shape->WidthInBytes) * shape->Height : 0;
}

double Solid(const CUpti_CallbackData& call) {
  const CUDA_MEMCPY3D* shape = GivenTo<cuMemcpy3D_v2_params>(call).pCopy;
  return shape ? static_cast<double>(shape->WidthInBytes) * shape->Height * shape->Depth : 0;
}

using BytesOf = double (*)(const CUpti_CallbackData&);

// A captured copy moves nothing until its graph runs, and is not counted then.
template <BytesOf kBytesOf>
void OnCopy(Hook& hook, const CUpti_CallbackData& call) {
  if (HasSucceeded(call) && !hook.IsCapturing())
    Add(hook.link().totals().copied_bytes, static_cast<int64_t>(std::min(kBytesOf(call), kMostBytes)));
}

template <BytesOf kBytesOf>
void OnHostCopy(Hook& hook, const CUpti_CallbackData& call) {
  if (IsEntry(call)) return hook.spin_clock().Enter(std::min(kBytesOf(call), kMostBytes) / kStagedBytesPerNs);
  hook.spin_clock().Leave();
  OnCopy<kBytesOf>(hook, call);
}

constexpr std::pair<std::string_view, Handler> kHandlers[] = {
    {"cuMemcpy", OnHostCopy<Linear>},           {"cuMemcpyAsync", OnHostCopy<Linear>},
    {"cuMemcpyHtoD_v2", OnHostCopy<Linear>},    {"cuMemcpyHtoDAsync_v2", OnHostCopy<Linear>},
    {"cuMemcpyDtoH_v2", OnHostCopy<Linear>},    {"cuMemcpyDtoHAsync_v2", OnHostCopy<Linear>},
    {"cuMemcpy2D_v2", OnHostCopy<Planar>},      {"cuMemcpy2DUnaligned_v2", OnHostCopy<Planar>},
    {"cuMemcpy2DAsync_v2", OnHostCopy<Planar>}, {"cuMemcpy3D_v2", OnHostCopy<Solid>},
    {"cuMemcpy3DAsync_v2", OnHostCopy<Solid>},  {"cuMemcpyDtoD_v2", OnCopy<Linear>},
    {"cuMemcpyDtoDAsync_v2", OnCopy<Linear>},   {"cuMemcpyPeer", OnCopy<Peer>},
    {"cuMemcpyPeerAsync", OnCopy<Peer>},
};

}  // namespace

Handler FindCopyHandler(std::string_view name) {
  for (const auto& [known, handler] : kHandlers) {
    if (name == known) return handler;
  }
  return nullptr;
}

}  // namespace fairwarp
