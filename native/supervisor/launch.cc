#include "supervisor/launch.h"

#include <cstdlib>
#include <string_view>

#include "common/files.h"

namespace fairwarp {
namespace {

void SetField(Launch& launch, std::string_view key, const std::string& value) {
  const int64_t number = atoll(value.c_str());
  if (key == "argument") launch.command.push_back(value);
  if (key == "variable") launch.environment.push_back(value);
  if (key == "cwd") launch.cwd = value;
  if (key == "umask") launch.umask = number;
  if (key == "log") launch.log_directory = value;
  if (key == "logLimit") launch.log_limit_bytes = number;
  if (key == "stdout") launch.stdout_path = value;
  if (key == "stderr") launch.stderr_path = value;
  if (key == "append") launch.append_output = number;
  if (key == "attached") launch.attached = number;
  if (key == "stream") launch.stream_path = value;
  if (key == "awaitsClient") launch.awaits_client = number;
  if (key == "watchedMemory") launch.watched_memory_bytes = number;
  if (key == "cgroup") launch.cgroup_path = value;
  if (key == "cgroupVersion") launch.cgroup_version = number;
  if (key == "freezer") launch.freezer_paths.push_back(value);
  if (key == "nice") launch.nice = number;
  if (key == "boot") launch.boot_id = value;
  if (key == "terminal") {
    const std::vector<int64_t> size = ParseNumbers(value);
    launch.terminal = WindowSize{static_cast<uint16_t>(size.at(0)), static_cast<uint16_t>(size.at(1))};
  }
  if (key == "limit") {
    // Unlimited is written as -1.
    const std::vector<int64_t> row = ParseNumbers(value);
    launch.limits.push_back(
        {static_cast<int>(row.at(0)), static_cast<uint64_t>(row.at(1)), static_cast<uint64_t>(row.at(2))});
  }
  if (key == "adopted") {
    const std::vector<int64_t> numbers = ParseNumbers(value);
    launch.adopted = Adoption{{static_cast<pid_t>(numbers.at(0)), numbers.at(1)}, static_cast<uid_t>(numbers.at(2))};
  }
  if (key == "owner") {
    const std::vector<int64_t> ids = ParseNumbers(value);
    launch.owner = Owner{static_cast<uid_t>(ids.at(0)), static_cast<gid_t>(ids.at(1))};
  }
}

}  // namespace

std::optional<Launch> ReadLaunch(int fd) {
  const std::string text = ReadAll(fd);
  Launch launch;
  for (size_t start = 0; start < text.size();) {
    const size_t end = text.find('\0', start);
    const size_t equals = text.find('=', start);
    if (end == std::string::npos || equals > end) break;
    const std::string_view key(text.data() + start, equals - start);
    // The closing entry proves that the launch is whole. One that had lost its owner would run as root.
    if (key == "end" && (launch.adopted || !launch.command.empty())) return launch;
    SetField(launch, key, text.substr(equals + 1, end - equals - 1));
    start = end + 1;
  }
  return std::nullopt;
}

}  // namespace fairwarp
