#include <vector>

#include "addon/exports.h"

namespace fairwarp {
namespace {

// Built on first use, because the files that register are initialised in no fixed order.
std::vector<Exports::Define>& Definitions() {
  static std::vector<Exports::Define> definitions;
  return definitions;
}

Napi::Object Initialize(Napi::Env env, Napi::Object exports) {
  for (Exports::Define define : Definitions()) define(env, exports);
  return exports;
}

}  // namespace

Exports::Exports(Define define) { Definitions().push_back(define); }

NODE_API_MODULE(fairwarp, Initialize)

}  // namespace fairwarp
