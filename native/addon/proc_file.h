#pragma once

#include <string>

#include "common/fd.h"

namespace fairwarp {

// A file in /proc that is read again and again. Keeping it open saves most of the cost, and ties it to one process
// even if the PID is reused. Past a quarter of the descriptor limit, files are opened for each read instead.
class ProcFile {
 public:
  explicit ProcFile(std::string path) : path_(std::move(path)) {}
  ProcFile(ProcFile&&) = default;
  ~ProcFile();

  std::string Read();

 private:
  std::string path_;
  Fd fd_;
};

}  // namespace fairwarp
