// Reads the CPU clocks of many processes in one call. src/host/outside/proc.ts describes it.
#include "addon/exports.h"
#include "common/clock.h"

namespace fairwarp {
namespace {

Napi::Value ReadProcessClocks(const Napi::CallbackInfo& info) {
  const Napi::Int32Array pids = info[0].As<Napi::Int32Array>();
  Napi::Float64Array seconds = Napi::Float64Array::New(info.Env(), pids.ElementLength());
  for (size_t at = 0; at < pids.ElementLength(); ++at) seconds[at] = CpuSecondsOf(pids[at]);
  return seconds;
}

const Exports kExports([](Napi::Env env, Napi::Object exports) {
  exports["readProcessClocks"] = Napi::Function::New(env, ReadProcessClocks);
});

}  // namespace
}  // namespace fairwarp
