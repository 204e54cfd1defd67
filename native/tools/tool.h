// What the built-in workloads and the hardware check's jobs share.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace fairwarp {

[[noreturn]] inline void Fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::_Exit(1);
}

inline double NowSeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Repeats a unit of work, prints the count for the hardware check as it goes, and returns it.
template <typename RunUnit>
long RepeatUnits(double seconds, RunUnit run_unit) {
  constexpr double kTickSeconds = 0.02;
  long units = 0;
  for (double until = NowSeconds() + seconds, told_at = 0; NowSeconds() < until;) {
    run_unit(units++);
    if (NowSeconds() - told_at < kTickSeconds) continue;
    told_at = NowSeconds();
    std::printf("{\"units\":%ld,\"atSeconds\":%.6f}\n", units, told_at);
  }
  return units;
}

}  // namespace fairwarp
