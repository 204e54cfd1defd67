#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace fairwarp {

// The memory that a job holds: its processes' private and shared pages, and the shared memory objects that it made,
// mapped or not. Mapped files, which the kernel can drop, do not count.
class MemorySurvey {
 public:
  MemorySurvey();

  // Quick. Returns a total in which a page counts once for each process or object that has it.
  int64_t Take(const std::vector<pid_t>& processes);
  // How much of the latest total was counted more than once. Slow for a large job, as it walks page tables.
  int64_t OverlapBytes() const;
  // The least that the job can hold, whatever the overlap.
  int64_t LargestPartBytes() const;

 private:
  struct Process {
    pid_t pid;
    // A process and its forks have the same stack address, and only they can share private pages.
    int64_t stack_address;
    int64_t private_bytes;
    int64_t shared_bytes;
  };
  // A device and an inode. A System V segment has device 0 and its id.
  using ObjectId = std::pair<dev_t, ino_t>;

  void FindOpenObjects(pid_t process);
  void FindClosedFiles();
  void FindSegments();
  int64_t MappedObjectBytes(pid_t process) const;

  const time_t started_at_;
  std::vector<Process> processes_;
  std::map<ObjectId, int64_t> objects_;
  // Files in /dev/shm that the job was seen to write. They hold memory until they are removed.
  std::map<std::string, ObjectId> written_files_;
};

}  // namespace fairwarp
