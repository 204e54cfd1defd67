#pragma once

#include <time.h>

namespace fairwarp {

inline double SecondsOf(const timespec& time) { return time.tv_sec + time.tv_nsec * 1e-9; }

inline double ClockSeconds(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now{};
  clock_gettime(clock, &now);
  return SecondsOf(now);
}

}  // namespace fairwarp
