#include "hooks/cuda/libraries.h"

#include <dlfcn.h>

#include "hooks/cuda/cupti_search.h"

namespace fairwarp {
namespace {

template <typename Function>
bool Find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

// CUpti_SubscriberParams, which CUDA 12's headers lack.
struct SubscriberNames {
  size_t size;
  const char* ours;
  char* holder;
  size_t holder_size;
};

}  // namespace

std::optional<Cupti> Cupti::Load() {
  Cupti cupti{};
  void* library = cupti.library = OpenCupti();
  const bool complete = library && dlsym(library, "cuptiSubscribe") &&
                        Find(library, "cuptiUnsubscribe", cupti.unsubscribe) &&
                        Find(library, "cuptiEnableCallback", cupti.enable_callback) &&
                        Find(library, "cuptiGetCallbackName", cupti.get_callback_name) &&
                        Find(library, "cuptiGetDeviceId", cupti.get_device_id) &&
                        Find(library, "cuptiActivityEnable", cupti.enable_activity) &&
                        Find(library, "cuptiActivityDisable", cupti.disable_activity) &&
                        Find(library, "cuptiActivityRegisterCallbacks", cupti.register_buffers) &&
                        Find(library, "cuptiActivityRegisterTimestampCallback", cupti.register_clock) &&
                        Find(library, "cuptiActivityGetNextRecord", cupti.next_record) &&
                        Find(library, "cuptiActivityFlushAll", cupti.flush);
  return complete ? std::optional(cupti) : std::nullopt;
}

CUptiResult Cupti::Subscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                             std::string& holder) const {
  CUptiResult (*subscribe_by_name)(CUpti_SubscriberHandle*, CUpti_CallbackFunc, void*, SubscriberNames*);
  if (Find(library, "cuptiSubscribe_v2", subscribe_by_name)) {
    char name[128] = {};
    SubscriberNames names = {sizeof names, "Fairwarp", name, sizeof name - 1};
    const CUptiResult result = subscribe_by_name(subscriber, callback, nullptr, &names);
    holder = name;
    return result;
  }
  decltype(&cuptiSubscribe) subscribe;
  Find(library, "cuptiSubscribe", subscribe);
  return subscribe(subscriber, callback, nullptr);
}

void Cupti::ReadVersion() {
  decltype(&cuptiGetVersion) get_version;
  if (!Find(library, "cuptiGetVersion", get_version) || get_version(&version) != CUPTI_SUCCESS) version = 0;
}

std::string Cupti::Describe(CUptiResult result) const {
  decltype(&cuptiGetResultString) describe;
  const char* text = nullptr;
  if (Find(library, "cuptiGetResultString", describe)) describe(result, &text);
  return text ? text : "error " + std::to_string(result);
}

std::optional<Driver> Driver::Load() {
  Driver driver{};
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const bool complete =
      library && Find(library, "cuDeviceGetCount", driver.count_devices) &&
      Find(library, "cuDeviceGetUuid_v2", driver.get_uuid) &&
      Find(library, "cuDeviceTotalMem_v2", driver.total_memory) &&
      Find(library, "cuCtxSetCurrent", driver.set_context) && Find(library, "cuMemFree_v2", driver.free_memory) &&
      Find(library, "cuMemRelease", driver.release_handle) && Find(library, "cuArrayDestroy", driver.destroy_array) &&
      Find(library, "cuMipmappedArrayDestroy", driver.destroy_mipmap);
  return complete ? std::optional(driver) : std::nullopt;
}

}  // namespace fairwarp
