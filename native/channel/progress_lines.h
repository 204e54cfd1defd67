#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

namespace fairwarp {

// Turns the bytes written to FAIRWARP_PROGRESS into units of work. A line that is a number from 0 to 10^12 counts as
// that many, and any other line as one.
class ProgressLines {
 public:
  // Returns the units of the lines that `bytes` completes.
  double Count(std::string_view bytes) {
    double units = 0;
    for (const char byte : bytes) {
      if (byte == '\n') {
        units += UnitsOfLine();
        line_.clear();
      } else if (byte != '\0' && line_.size() < kLongestLine) {
        line_ += byte;
      }
    }
    return units;
  }

 private:
  static constexpr size_t kLongestLine = 64;

  double UnitsOfLine() const {
    if (line_.size() == kLongestLine || line_.find_first_not_of("0123456789.eE+- \t\r") != std::string::npos) return 1;
    char* end = nullptr;
    const double number = std::strtod(line_.c_str(), &end);
    const size_t length = end - line_.c_str();
    const bool whole_line = length > 0 && line_.find_first_not_of(" \t\r", length) == std::string::npos;
    return whole_line && number >= 0 && number <= 1e12 ? number : 1;
  }

  std::string line_;
};

}  // namespace fairwarp
