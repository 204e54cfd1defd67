#pragma once

#include <cstdint>
#include <tuple>

namespace fairwarp {

struct StreamKey {
  uintptr_t context, stream;
  bool operator<(const StreamKey& other) const {
    return std::tie(context, stream) < std::tie(other.context, other.stream);
  }
};

// A launch, or a synchronising call, that has succeeded.
struct Call {
  enum Kind : uint8_t { kLaunch, kUntracedLaunch, kStreamSync, kContextSync };
  // Whether what is launched waits for other ranks. A graph may hold collectives among its other kernels.
  enum Peers : uint8_t { kAlone, kCollective, kGraphWithCollectives };

  Kind kind;
  int gpu;
  uint32_t correlation;
  uintptr_t context;
  uintptr_t stream;
  uint64_t cost_key;
  int64_t predicted_ns;
  int64_t entered_ns;
  int64_t returned_ns;
  Peers peers = kAlone;
  bool is_graph = false;

  bool IsSync() const { return kind == kStreamSync || kind == kContextSync; }
  bool WaitsFor(const StreamKey& key) const {
    return key.context == context && (kind == kContextSync || key.stream == stream);
  }
};

}  // namespace fairwarp
