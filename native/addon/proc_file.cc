#include "addon/proc_file.h"

#include <atomic>

#include "common/files.h"

namespace fairwarp {
namespace {

std::atomic<long> spare_descriptors{sysconf(_SC_OPEN_MAX) / 4};

}  // namespace

ProcFile::~ProcFile() {
  if (fd_) ++spare_descriptors;
}

std::string ProcFile::Read() {
  if (!fd_ && spare_descriptors > 0) {
    fd_.Reset(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    if (fd_) --spare_descriptors;
  }
  return fd_ ? ReadAll(fd_.get()) : ReadFile(path_);
}

}  // namespace fairwarp
