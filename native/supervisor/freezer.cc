#include "supervisor/freezer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "common/files.h"

namespace fairwarp {
namespace {

// A group has the first file on v2, from Linux 5.2, and the second on v1.
bool SetFrozen(const std::string& path, bool frozen) {
  return WriteSetting(path + "/cgroup.freeze", frozen ? "1" : "0") ||
         WriteSetting(path + "/freezer.state", frozen ? "FROZEN" : "THAWED");
}

}  // namespace

bool Freezer::Freeze() {
  if (!made_path_.empty()) return FreezeGroup(made_path_);
  // Moving the job within the v2 hierarchy would take it out of its own cgroup.
  if (launch_.cgroup_version == 2) return FreezeGroup(launch_.cgroup_path);
  for (const std::string& path : launch_.freezer_paths) {
    if (mkdir(path.c_str(), 0755) != 0) continue;
    if (FreezeGroup(path)) {
      made_path_ = path;
      return true;
    }
    rmdir(path.c_str());
  }
  return false;
}

bool Freezer::FreezeGroup(const std::string& path) {
  if (!SetFrozen(path, true)) return false;
  frozen_path_ = path;
  return true;
}

bool Freezer::Admit(pid_t process) const {
  return made_path_.empty() || WriteSetting(made_path_ + "/cgroup.procs", std::to_string(process)) || errno == ESRCH;
}

void Freezer::Thaw() {
  if (!frozen_path_.empty()) SetFrozen(frozen_path_, false);
  frozen_path_.clear();
}

void Freezer::Remove() const {
  if (!made_path_.empty()) rmdir(made_path_.c_str());
}

}  // namespace fairwarp
