// NVML for JavaScript, loaded at run time. Readings are passed on as they come, and src/host/gpu/nvml.ts checks them.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "addon/exports.h"
#include "addon/nvml_api.h"

namespace fairwarp {
namespace {

using Reading = std::optional<double>;

struct DeviceSample {
  Reading total_bytes, reserved_bytes, used_bytes, percent, milliwatts, celsius, sm_percent, dram_percent;
  nvml::ComputeMode compute_mode = nvml::kSharedMode;
  std::optional<std::vector<nvml::Process>> compute_processes, graphics_processes;
  std::optional<std::vector<nvml::ProcessSample>> loads;
};

struct Device {
  nvml::Device handle = nullptr;
  uint64_t sampled_until_microseconds = 0;
  nvml::GpmSample gpm[2] = {};
  bool has_earlier_gpm = false;
};

// One thread at a time.
class Library {
 public:
  explicit Library(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) throw std::runtime_error(dlerror());
    if (const nvml::Result result = Call("nvmlInit_v2"); result != nvml::kSuccess) {
      const auto describe = reinterpret_cast<const char* (*)(int)>(dlsym(handle_, "nvmlErrorString"));
      throw std::runtime_error(describe ? describe(result) : "not an NVML library");
    }
    uint32_t count = 0;
    Call("nvmlDeviceGetCount_v2", &count);
    devices_.resize(count);
    for (uint32_t index = 0; index < count; ++index) {
      Call("nvmlDeviceGetHandleByIndex_v2", index, &devices_[index].handle);
    }
  }

  ~Library() {
    for (const Device& device : devices_) {
      for (const nvml::GpmSample sample : device.gpm) {
        if (sample) Call("nvmlGpmSampleFree", sample);
      }
    }
    Call("nvmlShutdown");
  }

  template <typename... Arguments>
  nvml::Result Call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<nvml::Result (*)(Arguments...)>(dlsym(handle_, name));
    return function ? function(arguments...) : nvml::kFunctionNotFound;
  }

  std::string Text(const char* name, nvml::Device device) const {
    char text[128] = {};
    return Call(name, device, text, uint32_t{sizeof text - 1}) == nvml::kSuccess ? text : "";
  }

  const std::vector<Device>& devices() const { return devices_; }

  std::vector<DeviceSample> Sample() {
    std::vector<DeviceSample> samples(devices_.size());
    for (size_t index = 0; index < devices_.size(); ++index) {
      if (!devices_[index].handle) continue;
      ReadMemory(devices_[index].handle, samples[index]);
      ReadSensors(devices_[index].handle, samples[index]);
      ReadProcesses(devices_[index], samples[index]);
      ReadCounters(devices_[index], samples[index]);
    }
    return samples;
  }

 private:
  void ReadMemory(nvml::Device device, DeviceSample& sample) const {
    nvml::Memory memory;
    nvml::MemoryV1 old{};
    if (Call("nvmlDeviceGetMemoryInfo_v2", device, &memory) == nvml::kSuccess) {
      sample.total_bytes = memory.total;
      sample.reserved_bytes = memory.reserved;
      sample.used_bytes = memory.used;
    } else if (Call("nvmlDeviceGetMemoryInfo", device, &old) == nvml::kSuccess) {
      sample.total_bytes = old.total;
      sample.used_bytes = old.used;
    }
  }

  void ReadSensors(nvml::Device device, DeviceSample& sample) const {
    constexpr int kDieSensor = 0;
    nvml::Utilization utilization{};
    uint32_t value = 0;
    if (Call("nvmlDeviceGetUtilizationRates", device, &utilization) == nvml::kSuccess) sample.percent = utilization.gpu;
    if (Call("nvmlDeviceGetPowerUsage", device, &value) == nvml::kSuccess) sample.milliwatts = value;
    if (Call("nvmlDeviceGetTemperature", device, kDieSensor, &value) == nvml::kSuccess) sample.celsius = value;
  }

  // `fill(items, &count)` is an NVML call that says how much room it needs when given too little.
  template <typename Item, typename Fill>
  static std::optional<std::vector<Item>> List(Fill fill) {
    std::vector<Item> items(256);
    uint32_t count = items.size();
    nvml::Result result = fill(items.data(), &count);
    if (result == nvml::kInsufficientSize && count < 65536) {
      items.resize(count *= 2);
      result = fill(items.data(), &count);
    }
    if (result != nvml::kSuccess && result != nvml::kNotFound) return std::nullopt;
    items.resize(result == nvml::kSuccess ? std::min<size_t>(count, items.size()) : 0);
    return items;
  }

  void ReadProcesses(Device& device, DeviceSample& sample) const {
    const auto running = [&](const char* name) {
      return List<nvml::Process>([&](auto* items, auto* count) { return Call(name, device.handle, count, items); });
    };
    Call("nvmlDeviceGetComputeMode", device.handle, &sample.compute_mode);
    sample.compute_processes = running("nvmlDeviceGetComputeRunningProcesses_v3");
    sample.graphics_processes = running("nvmlDeviceGetGraphicsRunningProcesses_v3");
    sample.loads = List<nvml::ProcessSample>([&](auto* items, auto* count) {
      return Call("nvmlDeviceGetProcessUtilization", device.handle, items, count, device.sampled_until_microseconds);
    });
    // Not the largest stamp ever seen, or one absurd stamp would silence the device for good.
    if (!sample.loads) return;
    device.sampled_until_microseconds =
        std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  }

  // Hardware counters, which are the difference between two samples. Older cards and strict hosts refuse them.
  void ReadCounters(Device& device, DeviceSample& sample) const {
    for (nvml::GpmSample& each : device.gpm) {
      if (!each && Call("nvmlGpmSampleAlloc", &each) != nvml::kSuccess) return;
    }
    std::swap(device.gpm[0], device.gpm[1]);
    const bool sampled = Call("nvmlGpmSampleGet", device.handle, device.gpm[1]) == nvml::kSuccess;
    if (!std::exchange(device.has_earlier_gpm, sampled) || !sampled) return;
    nvml::GpmRequest request;
    request.count = 2;
    request.earlier = device.gpm[0];
    request.later = device.gpm[1];
    request.metrics[0].id = nvml::kGpmSmUtilization;
    request.metrics[1].id = nvml::kGpmDramBandwidth;
    if (Call("nvmlGpmMetricsGet", &request) != nvml::kSuccess) return;
    if (request.metrics[0].result == nvml::kSuccess) sample.sm_percent = request.metrics[0].value;
    if (request.metrics[1].result == nvml::kSuccess) sample.dram_percent = request.metrics[1].value;
  }

  void* handle_;
  std::vector<Device> devices_;
};

Napi::Value ToValue(Napi::Env env, Reading reading) { return reading ? Napi::Number::New(env, *reading) : env.Null(); }

// A list of [pid, amount].
template <typename Item, typename Amount>
Napi::Value ToPairs(Napi::Env env, const std::optional<std::vector<Item>>& items, Amount Item::*amount) {
  if (!items) return env.Null();
  Napi::Array pairs = Napi::Array::New(env);
  for (const Item& item : *items) {
    Napi::Array pair = Napi::Array::New(env);
    pair[0u] = item.pid;
    pair[1u] = static_cast<double>(item.*amount);
    pairs[pairs.Length()] = pair;
  }
  return pairs;
}

Napi::Array ToArray(Napi::Env env, const std::vector<DeviceSample>& samples) {
  Napi::Array array = Napi::Array::New(env);
  for (const DeviceSample& sample : samples) {
    Napi::Object object = Napi::Object::New(env);
    object["totalBytes"] = ToValue(env, sample.total_bytes);
    object["reservedBytes"] = ToValue(env, sample.reserved_bytes);
    object["usedBytes"] = ToValue(env, sample.used_bytes);
    object["percent"] = ToValue(env, sample.percent);
    object["milliwatts"] = ToValue(env, sample.milliwatts);
    object["celsius"] = ToValue(env, sample.celsius);
    object["smPercent"] = ToValue(env, sample.sm_percent);
    object["dramPercent"] = ToValue(env, sample.dram_percent);
    object["exclusiveMode"] = sample.compute_mode == nvml::kExclusiveProcessMode;
    object["prohibitedMode"] = sample.compute_mode == nvml::kProhibitedMode;
    object["computeBytesByPid"] = ToPairs(env, sample.compute_processes, &nvml::Process::used_bytes);
    object["graphicsBytesByPid"] = ToPairs(env, sample.graphics_processes, &nvml::Process::used_bytes);
    object["percentByPid"] = ToPairs(env, sample.loads, &nvml::ProcessSample::sm_percent);
    array[array.Length()] = object;
  }
  return array;
}

// A call into a busy or failing driver can take seconds, so it stays off the event loop.
class SampleWorker : public Napi::AsyncWorker {
 public:
  SampleWorker(Napi::Function done, std::shared_ptr<Library> library) : AsyncWorker(done), library_(library) {}

 private:
  void Execute() override { samples_ = library_->Sample(); }
  std::vector<napi_value> GetResult(Napi::Env env) override { return {env.Null(), ToArray(env, samples_)}; }

  std::shared_ptr<Library> library_;
  std::vector<DeviceSample> samples_;
};

class Nvml : public Napi::ObjectWrap<Nvml> {
 public:
  static Napi::Function Define(Napi::Env env) {
    return DefineClass(env, "Nvml",
                       {InstanceMethod<&Nvml::Describe>("describe"), InstanceMethod<&Nvml::Sample>("sample"),
                        InstanceMethod<&Nvml::Close>("close")});
  }

  explicit Nvml(const Napi::CallbackInfo& info)
      : ObjectWrap(info), library_(std::make_shared<Library>(info[0].As<Napi::String>())) {}

 private:
  const std::shared_ptr<Library>& library() const {
    if (!library_) throw std::logic_error("NVML has been closed");
    return library_;
  }

  Napi::Value Describe(const Napi::CallbackInfo& info) {
    Napi::Array devices = Napi::Array::New(info.Env());
    for (const Device& device : library()->devices()) {
      uint32_t mig = 0, pending_mig = 0;
      library_->Call("nvmlDeviceGetMigMode", device.handle, &mig, &pending_mig);
      Napi::Object object = Napi::Object::New(info.Env());
      object["uuid"] = library_->Text("nvmlDeviceGetUUID", device.handle);
      object["name"] = library_->Text("nvmlDeviceGetName", device.handle);
      object["partitioned"] = mig != 0;
      devices[devices.Length()] = object;
    }
    int cuda_version = 0;
    library_->Call("nvmlSystemGetCudaDriverVersion_v2", &cuda_version);
    Napi::Object description = Napi::Object::New(info.Env());
    description["cudaMajor"] = cuda_version / 1000;
    description["devices"] = devices;
    description["samples"] = ToArray(info.Env(), library_->Sample());
    return description;
  }

  void Sample(const Napi::CallbackInfo& info) { (new SampleWorker(info[0].As<Napi::Function>(), library()))->Queue(); }

  void Close(const Napi::CallbackInfo&) { library_.reset(); }

  std::shared_ptr<Library> library_;
};

const Exports kExports([](Napi::Env env, Napi::Object exports) { exports["Nvml"] = Nvml::Define(env); });

}  // namespace
}  // namespace fairwarp
