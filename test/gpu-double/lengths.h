// How the lengths of one kernel's runs differ, although its function and grid do not.
#pragma once

#include <cstdint>
#include <random>

namespace gpu_double {

// In the order of LENGTHS in double.ts, which describes them.
enum class Lengths { kEven, kLayers, kRandom, kRarelyLong };

// Every pattern has the mean that it is given.
inline int64_t LengthNs(Lengths lengths, int64_t mean_ns, uint64_t launch, std::minstd_rand& random) {
  constexpr double kLayers[] = {0.25, 0.75, 1.5, 1.5};
  if (lengths == Lengths::kLayers) return mean_ns * kLayers[launch % 4];
  if (lengths == Lengths::kRandom) return mean_ns * std::uniform_real_distribution(0.1, 1.9)(random);
  if (lengths == Lengths::kRarelyLong) return mean_ns * (launch % 20 == 19 ? 15.25 : 0.25);
  return mean_ns;
}

}  // namespace gpu_double
