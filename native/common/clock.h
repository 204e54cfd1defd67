#pragma once

#include <time.h>

#include <algorithm>
#include <cmath>

namespace fairwarp {

inline double SecondsOf(const timespec& time) { return time.tv_sec + time.tv_nsec * 1e-9; }

inline double ClockSeconds(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now{};
  clock_gettime(clock, &now);
  return SecondsOf(now);
}

// A timeout for poll.
inline int MillisecondsUntil(double deadline) {
  if (!std::isfinite(deadline)) return -1;
  return std::clamp(std::ceil((deadline - ClockSeconds()) * 1000), 0.0, 1e9);
}

}  // namespace fairwarp
