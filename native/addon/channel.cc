// ChannelSet for JavaScript. src/host/channel/native.ts describes it.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "addon/channel_set.h"
#include "addon/exports.h"

namespace fairwarp {
namespace {

double Seconds(double ns) { return ns / kSecond; }

int64_t Nanoseconds(Napi::Value seconds) {
  const double value = seconds.As<Napi::Number>().DoubleValue();
  return value > 0 ? std::min(value, 1e6) * kSecond : 0;
}

template <size_t Size>
Napi::String Text(Napi::Env env, const char (&text)[Size]) {
  return Napi::String::New(env, text, strnlen(text, Size));
}

template <typename Items, typename Convert>
Napi::Array ToArray(Napi::Env env, const Items& items, Convert convert) {
  Napi::Array array = Napi::Array::New(env);
  uint32_t length = 0;
  for (const auto& item : items) array.Set(length++, convert(item));
  return array;
}

Napi::Object ToObject(Napi::Env env, const ProcessReading& process, size_t gpu_count) {
  Napi::Object object = Napi::Object::New(env);
  object["alive"] = process.alive;
  object["meter"] = static_cast<uint32_t>(process.slot.meter);
  object["meterDetail"] = Text(env, process.slot.meter_detail);
  object["swapState"] = static_cast<uint32_t>(process.slot.swap_state);
  object["swapError"] = process.slot.swap_error;
  const std::vector<ProcessGpu> gpus(process.slot.gpus, process.slot.gpus + gpu_count);
  object["memoryBytes"] = ToArray(env, gpus, [](const ProcessGpu& gpu) -> double { return gpu.memory_bytes; });
  return object;
}

Napi::Value ToValue(Napi::Env env, const JobReading& reading) {
  const Totals& totals = reading.summary.totals;
  const ProgressTotals& progress = reading.summary.progress;
  if (reading.usage.empty() && totals.slots_used == 0 && progress.micro_units == 0) return env.Null();
  Napi::Object object = Napi::Object::New(env);
  object["frames"] = static_cast<double>(totals.units[kFrames]);
  object["progress"] = progress.micro_units / 1e6;
  object["launches"] = static_cast<double>(totals.units[kLaunches]);
  object["sleptSeconds"] = Seconds(totals.slept_ns) + Seconds(progress.slept_ns);
  object["spinSeconds"] = Seconds(totals.spin_ns);
  object["kernelCount"] = static_cast<double>(totals.kernel_count);
  object["untracedCount"] = static_cast<double>(totals.untraced_count);
  object["takesLongTurns"] = reading.takes_long_turns;
  object["kernelSeconds"] = Seconds(totals.kernel_ns);
  object["copiedBytes"] = static_cast<double>(totals.copied_bytes);
  object["processesWithoutSlot"] = totals.processes_without_slot;
  object["capHonoured"] = totals.cap_not_honoured == 0;
  object["askedGpuBits"] = totals.asked_gpus;
  object["usedSeconds"] = ToArray(env, reading.usage, [](const GpuUsage& usage) { return Seconds(usage.used_ns); });
  object["waitedSeconds"] = ToArray(env, reading.usage, [](const GpuUsage& usage) { return Seconds(usage.waited_ns); });
  object["processes"] = ToArray(env, reading.processes,
                                [&](const ProcessReading& each) { return ToObject(env, each, reading.usage.size()); });
  return object;
}

class Channels : public Napi::ObjectWrap<Channels> {
 public:
  static Napi::Function Define(Napi::Env env) {
    return DefineClass(env, "Channels",
                       {InstanceMethod<&Channels::Create>("create"), InstanceMethod<&Channels::Adopt>("adopt"),
                        InstanceMethod<&Channels::Read>("read"), InstanceMethod<&Channels::ReadKernels>("readKernels"),
                        InstanceMethod<&Channels::SetControls>("setControls"), InstanceMethod<&Channels::Bar>("bar"),
                        InstanceMethod<&Channels::NoteLoad>("noteLoad"), InstanceMethod<&Channels::Remove>("remove"),
                        InstanceMethod<&Channels::OrderSwap>("orderSwap"), InstanceMethod<&Channels::Close>("close")});
  }

  explicit Channels(const Napi::CallbackInfo& info) : ObjectWrap(info) {
    const auto uuids = info[0].As<Napi::Buffer<uint8_t>>();
    header_.gpu_count = std::min<size_t>(uuids.Length() / sizeof(GpuUuid), kMaxGpus);
    std::copy_n(uuids.Data(), header_.gpu_count * sizeof(GpuUuid), reinterpret_cast<uint8_t*>(header_.gpus));
    set_ = std::make_unique<ChannelSet>(header_.gpu_count);
  }

 private:
  static int JobOf(const Napi::CallbackInfo& info) { return info[0].As<Napi::Number>().Int32Value(); }

  ChannelSet& set() {
    if (!set_) throw std::logic_error("the channels have been closed");
    return *set_;
  }

  Napi::Value Create(const Napi::CallbackInfo& info) {
    Header header = header_;
    header.first_gpu = info[1].As<Napi::Number>().Int32Value();
    header.memory_cap_bytes = info[2].As<Napi::Number>().Int64Value();
    const uid_t uid = info[3].As<Napi::Number>().Int64Value();
    const gid_t gid = info[4].As<Napi::Number>().Int64Value();
    return Napi::Number::New(info.Env(), set().Add(ChannelFile::Create(info[0].As<Napi::String>(), header, uid, gid)));
  }

  Napi::Value Adopt(const Napi::CallbackInfo& info) {
    std::unique_ptr<ChannelFile> file = ChannelFile::Open(info[0].As<Napi::String>());
    return file ? Napi::Number::New(info.Env(), set().Add(std::move(file))) : info.Env().Null();
  }

  Napi::Value Read(const Napi::CallbackInfo& info) { return ToValue(info.Env(), set().Read(JobOf(info))); }

  Napi::Value Remove(const Napi::CallbackInfo& info) { return ToValue(info.Env(), set().Remove(JobOf(info))); }

  Napi::Value ReadKernels(const Napi::CallbackInfo& info) {
    std::vector<KernelRow> rows = set().ReadKernels(JobOf(info));
    const auto is_unused = [](const KernelRow& row) { return row.count <= 0 || row.total_ns < 0; };
    rows.erase(std::remove_if(rows.begin(), rows.end(), is_unused), rows.end());
    return ToArray(info.Env(), rows, [&](const KernelRow& row) {
      Napi::Object object = Napi::Object::New(info.Env());
      object["name"] = Text(info.Env(), row.name);
      object["count"] = static_cast<double>(row.count);
      object["seconds"] = Seconds(row.total_ns);
      return object;
    });
  }

  void SetControls(const Napi::CallbackInfo& info) {
    const auto weights = info[1].As<Napi::Float64Array>();
    const auto ceilings = info[2].As<Napi::Float64Array>();
    JobControls controls;
    const size_t count = std::min<size_t>({weights.ElementLength(), ceilings.ElementLength(), kMaxGpus});
    for (size_t gpu = 0; gpu < count; ++gpu) {
      if (std::isfinite(weights[gpu])) controls.shares[gpu].weight = weights[gpu];
      if (ceilings[gpu] >= 0) controls.shares[gpu].ceiling = ceilings[gpu];
    }
    controls.sleep_ns = Nanoseconds(info[3]);
    controls.interval_ns = Nanoseconds(info[4]);
    set().SetControls(JobOf(info), controls);
  }

  void Bar(const Napi::CallbackInfo& info) { set().Bar(JobOf(info), info[1].As<Napi::Number>().Uint32Value()); }

  void OrderSwap(const Napi::CallbackInfo& info) {
    set().OrderSwap(JobOf(info), static_cast<SwapOrder>(info[1].As<Napi::Number>().Uint32Value()));
  }

  void NoteLoad(const Napi::CallbackInfo& info) {
    set().NoteLoad(JobOf(info), info[1].As<Napi::Number>().Int32Value(), info[2].As<Napi::Number>().DoubleValue());
  }

  void Close(const Napi::CallbackInfo&) { set_.reset(); }

  Header header_ = {kChannelMagic, kChannelVersion, 0, kNoGpu, 0, {}};
  std::unique_ptr<ChannelSet> set_;
};

const Exports kExports([](Napi::Env env, Napi::Object exports) { exports["Channels"] = Channels::Define(env); });

}  // namespace
}  // namespace fairwarp
