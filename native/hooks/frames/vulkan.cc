// The Vulkan layer, which the loader finds through layer.json. It makes a Frame of each vkQueuePresentKHR.
#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

#include <cstring>
#include <mutex>
#include <new>
#include <unordered_map>

#include "hooks/frames/frame.h"

namespace fairwarp {
namespace {

// Queued work may be waiting for something that the presenting thread has yet to do.
constexpr uint64_t kLongestDrainNs = kSecond;

// What we keep for each instance or device, found by the dispatch table that it shares with its children.
template <typename State>
class Registry {
 public:
  static State* Find(void* handle) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = States().find(KeyOf(handle));
    return found == States().end() ? nullptr : &found->second;
  }

  // Null when there is no memory.
  static State* Add(void* handle) try {
    const std::lock_guard<std::mutex> lock(mutex_);
    return &States()[KeyOf(handle)];
  } catch (const std::bad_alloc&) {
    return nullptr;
  }

  static void Remove(void* handle) {
    const std::lock_guard<std::mutex> lock(mutex_);
    States().erase(KeyOf(handle));
  }

 private:
  static void* KeyOf(void* handle) { return *static_cast<void**>(handle); }

  // Never freed, since a program may destroy its device from an exit handler.
  static std::unordered_map<void*, State>& States() {
    static auto* states = new std::unordered_map<void*, State>;
    return *states;
  }

  static inline std::mutex mutex_;
};

struct Instance {
  VkInstance handle;
  PFN_vkGetInstanceProcAddr look_up;
};

struct Device {
  VkDevice handle;
  PFN_vkGetDeviceProcAddr look_up;
  PFN_vkQueuePresentKHR present;
  std::mutex draining;
  VkFence fence;
};

// The next layer's version of a function.
#define NEXT(state, name) reinterpret_cast<PFN_##name>((state).look_up((state).handle, #name))

// Takes this layer's link from the chain that the loader hands down.
template <typename LayerInfo>
auto* TakeLink(const void* next, VkStructureType type) {
  auto* info = static_cast<LayerInfo*>(const_cast<void*>(next));
  while (info->sType != type || info->function != VK_LAYER_LINK_INFO) {
    info = static_cast<LayerInfo*>(const_cast<void*>(info->pNext));
  }
  auto* link = info->u.pLayerInfo;
  info->u.pLayerInfo = link->pNext;
  return link;
}

VKAPI_ATTR VkResult CreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                                   VkInstance* handle) {
  auto* link = TakeLink<VkLayerInstanceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
  Instance instance{VK_NULL_HANDLE, link->pfnNextGetInstanceProcAddr};
  if (const VkResult result = NEXT(instance, vkCreateInstance)(info, allocator, handle)) return result;
  instance.handle = *handle;
  Instance* kept = Registry<Instance>::Add(*handle);
  if (kept) *kept = instance;
  return kept ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
}

VKAPI_ATTR void DestroyInstance(VkInstance handle, const VkAllocationCallbacks* allocator) {
  if (!handle) return;
  const auto destroy = NEXT(*Registry<Instance>::Find(handle), vkDestroyInstance);
  Registry<Instance>::Remove(handle);
  destroy(handle, allocator);
}

VKAPI_ATTR VkResult CreateDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo* info,
                                 const VkAllocationCallbacks* allocator, VkDevice* handle) {
  auto* link = TakeLink<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  const Instance instance{Registry<Instance>::Find(gpu)->handle, link->pfnNextGetInstanceProcAddr};
  if (const VkResult result = NEXT(instance, vkCreateDevice)(gpu, info, allocator, handle)) return result;
  Device* device = Registry<Device>::Add(*handle);
  if (!device) return VK_ERROR_OUT_OF_HOST_MEMORY;
  device->handle = *handle;
  device->look_up = link->pfnNextGetDeviceProcAddr;
  device->present = NEXT(*device, vkQueuePresentKHR);
  return VK_SUCCESS;
}

VKAPI_ATTR void DestroyDevice(VkDevice handle, const VkAllocationCallbacks* allocator) {
  if (!handle) return;
  const Device& device = *Registry<Device>::Find(handle);
  if (device.fence) {
    NEXT(device, vkWaitForFences)(handle, 1, &device.fence, VK_TRUE, kLongestDrainNs);
    NEXT(device, vkDestroyFence)(handle, device.fence, nullptr);
  }
  const auto destroy = NEXT(device, vkDestroyDevice);
  Registry<Device>::Remove(handle);
  destroy(handle, allocator);
}

// Unlike vkQueueWaitIdle, a fence can be given up on. The program has lent us the queue by presenting on it.
void Drain(void* queue) {
  Device& device = *Registry<Device>::Find(queue);
  const std::lock_guard<std::mutex> lock(device.draining);
  if (device.fence) {
    if (NEXT(device, vkGetFenceStatus)(device.handle, device.fence) != VK_SUCCESS) return;
    NEXT(device, vkResetFences)(device.handle, 1, &device.fence);
  } else {
    const VkFenceCreateInfo info{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO, nullptr, 0};
    VkFence fence;
    if (NEXT(device, vkCreateFence)(device.handle, &info, nullptr, &fence) != VK_SUCCESS) return;
    device.fence = fence;
  }
  if (NEXT(device, vkQueueSubmit)(static_cast<VkQueue>(queue), 0, nullptr, device.fence) != VK_SUCCESS) return;
  NEXT(device, vkWaitForFences)(device.handle, 1, &device.fence, VK_TRUE, kLongestDrainNs);
}

VKAPI_ATTR VkResult QueuePresent(VkQueue queue, const VkPresentInfoKHR* info) {
  const Frame frame(Api::kVulkan, Drain, queue);
  return Registry<Device>::Find(queue)->present(queue, info);
}

#define OFFER(wanted, function) \
  if (std::strcmp(name, #wanted) == 0) return reinterpret_cast<PFN_vkVoidFunction>(PFN_##wanted{function})

VKAPI_ATTR PFN_vkVoidFunction LookUpForDevice(VkDevice handle, const char* name) {
  OFFER(vkGetDeviceProcAddr, LookUpForDevice);
  OFFER(vkDestroyDevice, DestroyDevice);
  const Device& device = *Registry<Device>::Find(handle);
  if (device.present) OFFER(vkQueuePresentKHR, QueuePresent);
  return device.look_up(handle, name);
}

VKAPI_ATTR PFN_vkVoidFunction LookUpForInstance(VkInstance handle, const char* name) {
  OFFER(vkGetInstanceProcAddr, LookUpForInstance);
  OFFER(vkGetDeviceProcAddr, LookUpForDevice);
  OFFER(vkCreateInstance, CreateInstance);
  OFFER(vkDestroyInstance, DestroyInstance);
  OFFER(vkCreateDevice, CreateDevice);
  const Instance* instance = handle ? Registry<Instance>::Find(handle) : nullptr;
  return instance ? instance->look_up(handle, name) : nullptr;
}

}  // namespace

// Not under its usual name, which a preloaded library would impose on every other layer.
extern "C" [[gnu::visibility("default")]] VkResult FairwarpNegotiateLayer(VkNegotiateLayerInterface* interface) {
  if (interface->loaderLayerInterfaceVersion < 2) return VK_ERROR_INITIALIZATION_FAILED;
  interface->loaderLayerInterfaceVersion = 2;
  interface->pfnGetInstanceProcAddr = LookUpForInstance;
  interface->pfnGetDeviceProcAddr = LookUpForDevice;
  interface->pfnGetPhysicalDeviceProcAddr = nullptr;
  return VK_SUCCESS;
}

}  // namespace fairwarp
