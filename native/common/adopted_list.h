#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"

namespace fairwarp {

// In the folder of an adopted run, whose processes are not its supervisor's descendants and must be listed instead.
constexpr char kAdoptedFile[] = "adopted";

// One process, however often its number is reused.
struct ProcessIdentity {
  pid_t pid;
  int64_t start_ticks;
};

struct AdoptedList {
  static constexpr int64_t kVersion = 1;

  // Turns the listed processes' CPU time into the job's: less what came before the adoption, plus that of those gone.
  double offset_seconds = 0;
  std::vector<ProcessIdentity> processes;

  std::string Encode() const {
    std::string text = std::to_string(kVersion) + " " + std::to_string(static_cast<int64_t>(offset_seconds * 1e6));
    for (const auto& [pid, start_ticks] : processes)
      text += " " + std::to_string(pid) + " " + std::to_string(start_ticks);
    return text + "\n";
  }

  // Nothing for a run that was not adopted.
  static std::optional<AdoptedList> Read(const std::string& run_directory) {
    const std::vector<int64_t> numbers = ParseNumbers(ReadFile(run_directory + "/" + kAdoptedFile));
    if (numbers.size() < 2 || numbers[0] != kVersion) return std::nullopt;
    AdoptedList list;
    list.offset_seconds = numbers[1] / 1e6;
    for (size_t at = 2; at + 1 < numbers.size(); at += 2) {
      list.processes.push_back({static_cast<pid_t>(numbers[at]), numbers[at + 1]});
    }
    return list;
  }
};

}  // namespace fairwarp
