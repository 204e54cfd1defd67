#pragma once

#include <sys/types.h>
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

// Nanosecond-exact, and with the threads that have exited. Negative once the process has been reaped.
inline double CpuSecondsOf(pid_t pid) {
  // What clock_getcpuclockid returns, without the system call that it spends on checking the PID.
  const clockid_t clock = (~static_cast<unsigned>(pid) << 3) | 2;
  timespec time;
  return clock_gettime(clock, &time) == 0 ? SecondsOf(time) : -1;
}

}  // namespace fairwarp
