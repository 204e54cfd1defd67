// The hardware check's Vulkan job. It presents to a headless surface, and its work is scaling one image onto another,
// which needs no shader compiler.
#include <vulkan/vulkan.h>

#include <algorithm>
#include <vector>

#include "tools/renderer.h"

namespace fairwarp {
namespace {

#define MUST(function, ...) Must(#function, function(__VA_ARGS__))

// Positive results, such as a suboptimal swapchain, are not failures.
void Must(const char* call, VkResult result) {
  if (result < VK_SUCCESS) Fail(std::string(call) + " failed with Vulkan error " + std::to_string(result));
}

template <typename Info>
Info Blank(VkStructureType type) {
  Info info{};
  info.sType = type;
  return info;
}

// `list(&count, items)` is one of Vulkan's calls that are asked first for their count.
template <typename Item, typename List>
std::vector<Item> ListOf(List list) {
  uint32_t count = 0;
  list(&count, static_cast<Item*>(nullptr));
  std::vector<Item> items(count);
  list(&count, items.data());
  return items;
}

constexpr VkImageSubresourceRange kWholeImage = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
constexpr VkFormat kSourceFormat = VK_FORMAT_R8G8B8A8_UNORM;
constexpr int kSourceSide = 1024;

// Also makes later transfers wait for earlier ones.
void ChangeLayout(VkCommandBuffer commands, VkImage image, VkImageLayout from, VkImageLayout to) {
  auto barrier = Blank<VkImageMemoryBarrier>(VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER);
  barrier.srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT;
  barrier.dstAccessMask = VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  barrier.oldLayout = from;
  barrier.newLayout = to;
  barrier.srcQueueFamilyIndex = barrier.dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED;
  barrier.image = image;
  barrier.subresourceRange = kWholeImage;
  constexpr VkPipelineStageFlags kStage = VK_PIPELINE_STAGE_TRANSFER_BIT;
  vkCmdPipelineBarrier(commands, kStage, kStage, 0, 0, nullptr, 0, nullptr, 1, &barrier);
}

class Renderer {
 public:
  Renderer() {
    OpenSurface();
    OpenDevice();
    MakeSwapchain();
    MakeSource();
    MakeSlots();
  }

  std::string name() const {
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(gpu_, &properties);
    return properties.deviceName;
  }

  void Present(long frame, int passes) {
    const Slot& slot = slots_[frame % kFramesInFlight];
    uint32_t image = 0;
    MUST(vkWaitForFences, device_, 1, &slot.finished, VK_TRUE, UINT64_MAX);
    MUST(vkResetFences, device_, 1, &slot.finished);
    MUST(vkAcquireNextImageKHR, device_, swapchain_, UINT64_MAX, slot.acquired, VK_NULL_HANDLE, &image);
    Record(slot.commands, images_[image], passes);

    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_TRANSFER_BIT;
    auto submit = Blank<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
    submit.waitSemaphoreCount = submit.commandBufferCount = submit.signalSemaphoreCount = 1;
    submit.pWaitSemaphores = &slot.acquired;
    submit.pWaitDstStageMask = &stage;
    submit.pCommandBuffers = &slot.commands;
    submit.pSignalSemaphores = &drawn_[image];
    MUST(vkQueueSubmit, queue_, 1, &submit, slot.finished);

    auto present = Blank<VkPresentInfoKHR>(VK_STRUCTURE_TYPE_PRESENT_INFO_KHR);
    present.waitSemaphoreCount = present.swapchainCount = 1;
    present.pWaitSemaphores = &drawn_[image];
    present.pSwapchains = &swapchain_;
    present.pImageIndices = &image;
    MUST(vkQueuePresentKHR, queue_, &present);
  }

 private:
  struct Slot {
    VkCommandBuffer commands;
    VkSemaphore acquired;
    VkFence finished;
  };

  void OpenSurface() {
    const char* extensions[] = {VK_KHR_SURFACE_EXTENSION_NAME, VK_EXT_HEADLESS_SURFACE_EXTENSION_NAME};
    auto application = Blank<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
    application.apiVersion = VK_API_VERSION_1_1;
    auto info = Blank<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
    info.pApplicationInfo = &application;
    info.enabledExtensionCount = 2;
    info.ppEnabledExtensionNames = extensions;
    const VkResult result = vkCreateInstance(&info, nullptr, &instance_);
    if (result == VK_ERROR_EXTENSION_NOT_PRESENT)
      Fail("This Vulkan cannot make a surface with no display (VK_EXT_headless_surface).");
    Must("vkCreateInstance", result);
    const auto create = reinterpret_cast<PFN_vkCreateHeadlessSurfaceEXT>(
        vkGetInstanceProcAddr(instance_, "vkCreateHeadlessSurfaceEXT"));
    const auto surface = Blank<VkHeadlessSurfaceCreateInfoEXT>(VK_STRUCTURE_TYPE_HEADLESS_SURFACE_CREATE_INFO_EXT);
    Must("vkCreateHeadlessSurfaceEXT", create(instance_, &surface, nullptr, &surface_));
  }

  VkPhysicalDevice FindGpu() const {
    for (const auto gpu :
         ListOf<VkPhysicalDevice>([&](auto... list) { vkEnumeratePhysicalDevices(instance_, list...); })) {
      auto ids = Blank<VkPhysicalDeviceIDProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
      auto properties = Blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
      properties.pNext = &ids;
      vkGetPhysicalDeviceProperties2(gpu, &properties);
      if (IsRehearsal() || IsGivenGpu(ids.deviceUUID)) return gpu;
    }
    Fail("Vulkan cannot find this GPU. The driver's graphics libraries may not be installed.");
  }

  uint32_t FindQueueFamily() const {
    const auto families =
        ListOf<VkQueueFamilyProperties>([&](auto... list) { vkGetPhysicalDeviceQueueFamilyProperties(gpu_, list...); });
    for (uint32_t family = 0; family < families.size(); ++family) {
      VkBool32 presents = VK_FALSE;
      vkGetPhysicalDeviceSurfaceSupportKHR(gpu_, family, surface_, &presents);
      if (presents && (families[family].queueFlags & VK_QUEUE_GRAPHICS_BIT)) return family;
    }
    Fail("This GPU cannot present to a surface with no display (VK_EXT_headless_surface).");
  }

  void OpenDevice() {
    gpu_ = FindGpu();
    family_ = FindQueueFamily();
    const float priority = 1;
    const char* extension = VK_KHR_SWAPCHAIN_EXTENSION_NAME;
    auto queue = Blank<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
    queue.queueFamilyIndex = family_;
    queue.queueCount = 1;
    queue.pQueuePriorities = &priority;
    auto info = Blank<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
    info.queueCreateInfoCount = info.enabledExtensionCount = 1;
    info.pQueueCreateInfos = &queue;
    info.ppEnabledExtensionNames = &extension;
    MUST(vkCreateDevice, gpu_, &info, nullptr, &device_);
    vkGetDeviceQueue(device_, family_, 0, &queue_);
  }

  void MakeSwapchain() {
    VkSurfaceCapabilitiesKHR offered;
    MUST(vkGetPhysicalDeviceSurfaceCapabilitiesKHR, gpu_, surface_, &offered);
    const auto formats = ListOf<VkSurfaceFormatKHR>(
        [&](auto... list) { vkGetPhysicalDeviceSurfaceFormatsKHR(gpu_, surface_, list...); });
    const auto modes = ListOf<VkPresentModeKHR>(
        [&](auto... list) { vkGetPhysicalDeviceSurfacePresentModesKHR(gpu_, surface_, list...); });
    if (formats.empty() || modes.empty()) Fail("This GPU cannot present to a surface with no display.");
    auto info = Blank<VkSwapchainCreateInfoKHR>(VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR);
    info.surface = surface_;
    info.minImageCount = std::max<uint32_t>(offered.minImageCount, kFramesInFlight + 1);
    if (offered.maxImageCount > 0) info.minImageCount = std::min(info.minImageCount, offered.maxImageCount);
    info.imageFormat = formats[0].format;
    info.imageColorSpace = formats[0].colorSpace;
    info.imageExtent = {kFrameWidth, kFrameHeight};
    info.imageArrayLayers = 1;
    info.imageUsage = VK_IMAGE_USAGE_TRANSFER_DST_BIT;
    info.preTransform = offered.currentTransform;
    info.compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR;
    // The modes that never wait for a refresh have the lowest numbers.
    info.presentMode = *std::min_element(modes.begin(), modes.end());
    MUST(vkCreateSwapchainKHR, device_, &info, nullptr, &swapchain_);
    images_ = ListOf<VkImage>([&](auto... list) { vkGetSwapchainImagesKHR(device_, swapchain_, list...); });
    while (drawn_.size() < images_.size()) drawn_.push_back(MakeSemaphore());
  }

  void MakeSource() {
    auto info = Blank<VkImageCreateInfo>(VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO);
    info.imageType = VK_IMAGE_TYPE_2D;
    info.format = kSourceFormat;
    info.extent = {kSourceSide, kSourceSide, 1};
    info.mipLevels = info.arrayLayers = 1;
    info.samples = VK_SAMPLE_COUNT_1_BIT;
    info.usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT;
    MUST(vkCreateImage, device_, &info, nullptr, &source_);

    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties kinds;
    vkGetImageMemoryRequirements(device_, source_, &needs);
    vkGetPhysicalDeviceMemoryProperties(gpu_, &kinds);
    auto allocation = Blank<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
    allocation.allocationSize = needs.size;
    // Vulkan promises that an image can be in the device's own memory.
    uint32_t& kind = allocation.memoryTypeIndex;
    while (!(needs.memoryTypeBits >> kind & 1) ||
           !(kinds.memoryTypes[kind].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT))
      ++kind;
    VkDeviceMemory memory;
    MUST(vkAllocateMemory, device_, &allocation, nullptr, &memory);
    MUST(vkBindImageMemory, device_, source_, memory, 0);
  }

  void MakeSlots() {
    auto pool = Blank<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
    pool.flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT;
    pool.queueFamilyIndex = family_;
    auto commands = Blank<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
    MUST(vkCreateCommandPool, device_, &pool, nullptr, &commands.commandPool);
    commands.commandBufferCount = 1;
    auto fence = Blank<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO);
    fence.flags = VK_FENCE_CREATE_SIGNALED_BIT;
    for (Slot& slot : slots_) {
      MUST(vkAllocateCommandBuffers, device_, &commands, &slot.commands);
      MUST(vkCreateFence, device_, &fence, nullptr, &slot.finished);
      slot.acquired = MakeSemaphore();
    }
  }

  VkSemaphore MakeSemaphore() const {
    const auto info = Blank<VkSemaphoreCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO);
    VkSemaphore semaphore;
    MUST(vkCreateSemaphore, device_, &info, nullptr, &semaphore);
    return semaphore;
  }

  void Record(VkCommandBuffer commands, VkImage target, int passes) const {
    constexpr VkImageLayout kRead = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL,
                            kWritten = VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL;
    const auto begin = Blank<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
    MUST(vkBeginCommandBuffer, commands, &begin);
    const VkClearColorValue colour = {{0.2f, 0.4f, 0.6f, 1}};
    ChangeLayout(commands, source_, VK_IMAGE_LAYOUT_UNDEFINED, kWritten);
    vkCmdClearColorImage(commands, source_, kWritten, &colour, 1, &kWholeImage);
    ChangeLayout(commands, source_, kWritten, kRead);
    const VkImageSubresourceLayers layer = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1};
    const VkImageBlit scaling = {
        layer, {{0, 0, 0}, {kSourceSide, kSourceSide, 1}}, layer, {{0, 0, 0}, {kFrameWidth, kFrameHeight, 1}}};
    for (int pass = 0; pass < passes; ++pass) {
      ChangeLayout(commands, target, pass == 0 ? VK_IMAGE_LAYOUT_UNDEFINED : kWritten, kWritten);
      vkCmdBlitImage(commands, source_, kRead, target, kWritten, 1, &scaling, VK_FILTER_LINEAR);
    }
    ChangeLayout(commands, target, kWritten, VK_IMAGE_LAYOUT_PRESENT_SRC_KHR);
    MUST(vkEndCommandBuffer, commands);
  }

  VkInstance instance_;
  VkSurfaceKHR surface_;
  VkPhysicalDevice gpu_;
  uint32_t family_;
  VkDevice device_;
  VkQueue queue_;
  VkSwapchainKHR swapchain_;
  std::vector<VkImage> images_;
  std::vector<VkSemaphore> drawn_;  // One for each image, since presenting does not say when it has finished with one.
  VkImage source_;
  Slot slots_[kFramesInFlight];
};

}  // namespace
}  // namespace fairwarp

int main(int argc, char** argv) { return fairwarp::RunRenderer<fairwarp::Renderer>(argc, argv); }
