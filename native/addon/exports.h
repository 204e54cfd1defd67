#pragma once

#include <napi.h>

namespace fairwarp {

// Each source file of the addon adds its own exports, by defining one of these at namespace scope.
class Exports {
 public:
  using Define = void (*)(Napi::Env env, Napi::Object exports);
  explicit Exports(Define define);
};

}  // namespace fairwarp
