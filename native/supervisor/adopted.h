#pragma once

#include <string>
#include <vector>

#include "common/adopted_list.h"
#include "common/process_tree.h"
#include "supervisor/launch.h"

namespace fairwarp {

// The processes of a job that was already running. Nothing reports their forks or exits to us, so they are looked for.
class Adopted {
 public:
  explicit Adopted(const Launch& launch);

  // Takes in the process and its descendants. Returns why it could not, or nothing.
  std::string Take();
  // Looks afresh, so each number is one that has just been checked against its process's start time.
  std::vector<pid_t> Processes();
  bool HasLeader();
  double cpu_seconds() const;

 private:
  struct Member {
    ProcessIdentity identity;
    pid_t parent;
    // With that of the children that it has reaped.
    double cpu_seconds;
  };

  void DropEnded();
  void FindNew();
  bool IsOwners(pid_t pid) const;
  bool Add(pid_t pid);
  bool MoveToCgroup(pid_t pid) const;
  void Store();

  const Launch& launch_;
  // A personal daemon may have been started from the very shell that is adopted.
  const pid_t daemon_;
  // Parents come before their children.
  std::vector<Member> members_;
  double offset_seconds_ = 0;
  std::string stored_;
};

}  // namespace fairwarp
