#include "common/files.h"

#include <dirent.h>

#include <cctype>
#include <cstdlib>

#include "common/fd.h"

namespace fairwarp {

std::string ReadAll(int fd) {
  std::string text;
  char buffer[4096];
  for (;;) {
    const ssize_t count = pread(fd, buffer, sizeof buffer, text.size());
    if (count > 0) text.append(buffer, count);
    // Files in /proc end a read at the last whole record that fits, so only a clearly short read is the last.
    if (count < static_cast<ssize_t>(sizeof buffer / 2)) return text;
  }
}

std::string ReadFile(const std::string& path, int directory) {
  const Fd file(openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? ReadAll(file.get()) : "";
}

size_t WriteAll(int fd, std::string_view bytes) {
  size_t written = 0;
  while (written < bytes.size()) {
    const ssize_t count = write(fd, bytes.data() + written, bytes.size() - written);
    if (count <= 0) break;
    written += count;
  }
  return written;
}

bool WriteSetting(const std::string& path, std::string_view value) {
  const Fd file(open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  return file && WriteAll(file.get(), value) == value.size();
}

std::vector<int64_t> ListNumbered(const std::string& directory) {
  std::vector<int64_t> numbers;
  DIR* listing = opendir(directory.c_str());
  if (!listing) return numbers;
  while (const dirent* entry = readdir(listing)) {
    if (isdigit(static_cast<unsigned char>(entry->d_name[0]))) numbers.push_back(atoll(entry->d_name));
  }
  closedir(listing);
  return numbers;
}

std::vector<int64_t> ParseNumbers(const std::string& text) {
  std::vector<int64_t> numbers;
  char* end = nullptr;
  for (const char* at = text.c_str();; at = end) {
    const int64_t number = strtoll(at, &end, 10);
    if (end == at) return numbers;
    numbers.push_back(number);
  }
}

int64_t NumberAfter(const std::string& text, std::string_view label) {
  const size_t at = text.find(label);
  return at == std::string::npos ? -1 : atoll(text.c_str() + at + label.size());
}

}  // namespace fairwarp
