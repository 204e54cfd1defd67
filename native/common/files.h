#pragma once

#include <fcntl.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fairwarp {

// The whole file, from its start. Empty if it cannot be read: in /proc that means that the process has gone.
std::string ReadAll(int fd);
std::string ReadFile(const std::string& path, int directory = AT_FDCWD);

// Returns how much was written, which is less than all after an error.
size_t WriteAll(int fd, std::string_view bytes);
// Writes to a file that already exists, such as a cgroup's.
bool WriteSetting(const std::string& path, std::string_view value);

// The leading numbers of those entries of a folder that begin with a digit.
std::vector<int64_t> ListNumbered(const std::string& directory);
// Numbers separated by white space.
std::vector<int64_t> ParseNumbers(const std::string& text);
// The number that follows `label`, or -1.
int64_t NumberAfter(const std::string& text, std::string_view label);

}  // namespace fairwarp
