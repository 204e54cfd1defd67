#pragma once

#include <sched.h>

namespace fairwarp {

// In a run's folder: the cores to which the daemon has confined the job, as a cpu_set_t, so that the supervisor
// can undo it. Empty or absent when the job is not confined.
constexpr char kNarrowedFile[] = "narrowed";

inline cpu_set_t OwnAffinity() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return cores;
}

// False only if the thread exists and runs on other cores than `expected`.
inline bool HasAffinity(pid_t thread, const cpu_set_t& expected) {
  cpu_set_t cores{};
  return sched_getaffinity(thread, sizeof cores, &cores) != 0 || CPU_EQUAL(&cores, &expected);
}

// Leaves alone a thread that has chosen cores of its own.
inline void ReplaceAffinity(pid_t thread, const cpu_set_t& from, const cpu_set_t& to) {
  if (HasAffinity(thread, from)) sched_setaffinity(thread, sizeof to, &to);
}

}  // namespace fairwarp
