#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "common/fd.h"

namespace fairwarp {

// Reaches JavaScript as an Error that reads "what: reason".
[[noreturn]] inline void ThrowSystemError(const std::string& what, int error = errno) {
  throw std::system_error(error, std::generic_category(), what);
}

inline Fd Checked(int fd, const std::string& what) {
  if (fd < 0) ThrowSystemError(what);
  return Fd(fd);
}

}  // namespace fairwarp
