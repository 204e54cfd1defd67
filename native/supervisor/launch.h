#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/adopted_list.h"

namespace fairwarp {

struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;
};

struct WindowSize {
  uint16_t rows = 0;
  uint16_t columns = 0;
};

// As setrlimit takes it.
struct ResourceLimit {
  int resource;
  uint64_t soft;
  uint64_t hard;
};

struct Adoption {
  ProcessIdentity process;
  // Its real uid.
  uid_t uid;
};

// What to run and how. src/host/process/launch.ts writes it.
struct Launch {
  // A running process to take in. No command is then run.
  std::optional<Adoption> adopted;
  std::vector<std::string> command;
  std::vector<std::string> environment;
  std::string cwd;
  mode_t umask = 022;
  std::vector<ResourceLimit> limits;
  std::optional<int> nice;
  std::optional<Owner> owner;
  std::string log_directory;
  int64_t log_limit_bytes = 0;
  std::optional<std::string> stdout_path;
  std::optional<std::string> stderr_path;
  bool append_output = false;
  bool attached = false;
  // Where the run's stream listens. Empty for a job that takes no input, and writes only to its log.
  std::string stream_path;
  // A client is on its way, so output is kept for it from the first byte.
  bool awaits_client = false;
  std::optional<WindowSize> terminal;
  // Zero when there is no limit, or the kernel holds it.
  int64_t watched_memory_bytes = 0;
  std::string cgroup_path;
  // Zero when the job has no cgroup.
  int cgroup_version = 0;
  // Where a group may be made in which to pause the job, in order of preference.
  std::vector<std::string> freezer_paths;
  std::string boot_id;
};

// Reads "key=value" entries, each ended by a NUL. Returns nothing unless they make a whole launch.
std::optional<Launch> ReadLaunch(int fd);

}  // namespace fairwarp
