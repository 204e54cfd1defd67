#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fairwarp {

// A walk of a tree can miss a process that is forked or orphaned meanwhile. This many walks are enough for any job but
// a fork bomb.
constexpr int kMostWalks = 8;

struct ProcessStat {
  // The letter that ps shows.
  char state = 0;
  // True from the start of its exit, and so also for a zombie.
  bool exiting = false;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  double reaped_cpu_seconds = 0;
  size_t threads = 0;
  int64_t start_ticks = 0;
  int64_t resident_bytes = 0;
  // Zero for a process that we may not inspect.
  int64_t stack_address = 0;
};

std::string ProcPath(pid_t pid, const std::string& file);
std::string ThreadPath(pid_t pid, pid_t thread, const std::string& file);
// Parses /proc/PID/stat.
std::optional<ProcessStat> ParseStat(const std::string& text);
// Nothing once the process or thread has gone.
std::optional<ProcessStat> ReadStat(pid_t pid);
std::optional<ProcessStat> ReadStat(pid_t pid, pid_t thread);

std::vector<pid_t> ThreadsOf(pid_t pid);
// Parents come before their children. Under a subreaper this is the whole job, whatever sessions it made.
std::vector<pid_t> DescendantsOf(pid_t root);

}  // namespace fairwarp
