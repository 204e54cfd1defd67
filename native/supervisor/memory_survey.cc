#include "supervisor/memory_survey.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <ctime>

#include "common/files.h"
#include "common/process_tree.h"

namespace fairwarp {
namespace {

constexpr int64_t kKib = 1024;
constexpr int64_t kBlockBytes = 512;
// Less shared memory than this is not worth a walk through a process's page tables.
constexpr int64_t kNegligibleBytes = 1024 * kKib;
constexpr size_t kMostWrittenFiles = 4096;

bool StartsWith(const std::string& text, std::string_view prefix) {
  return text.compare(0, prefix.size(), prefix) == 0;
}

int64_t BytesAfter(const std::string& text, std::string_view label) {
  return std::max<int64_t>(0, NumberAfter(text, label)) * kKib;
}

template <typename Action>
void ForEachLine(const std::string& text, Action action) {
  for (size_t start = 0, end; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
    action(text.substr(start, end - start));
  }
}

std::string TargetOf(const std::string& link) {
  char target[PATH_MAX];
  return {target, static_cast<size_t>(std::max<ssize_t>(0, readlink(link.c_str(), target, sizeof target)))};
}

// The mode of a link in /proc/PID/fd is that with which the file was opened.
bool IsOpenForWriting(const std::string& link) {
  struct stat status;
  return lstat(link.c_str(), &status) == 0 && status.st_mode & S_IWUSR;
}

}  // namespace

MemorySurvey::MemorySurvey() : started_at_(time(nullptr)) {}

int64_t MemorySurvey::Take(const std::vector<pid_t>& processes) {
  processes_.clear();
  objects_.clear();
  int64_t total = 0;
  for (pid_t pid : processes) {
    const std::optional<ProcessStat> stat = ReadStat(pid);
    if (!stat) continue;
    const std::string status = ReadFile(ProcPath(pid, "status"));
    processes_.push_back(
        {pid, stat->stack_address, BytesAfter(status, "\nRssAnon:"), BytesAfter(status, "\nRssShmem:")});
    total += processes_.back().private_bytes + processes_.back().shared_bytes;
    FindOpenObjects(pid);
  }
  FindClosedFiles();
  FindSegments();
  for (const auto& [id, bytes] : objects_) total += bytes;
  return total;
}

void MemorySurvey::FindOpenObjects(pid_t process) {
  for (int fd : ListNumbered(ProcPath(process, "fd"))) {
    const std::string link = ProcPath(process, "fd/" + std::to_string(fd));
    const std::string path = TargetOf(link);
    // Judged by name, because asking about any other file could wait for its server.
    if (!StartsWith(path, "/memfd:") && !StartsWith(path, "/dev/shm/")) continue;
    struct statx file;
    if (statx(AT_FDCWD, link.c_str(), 0, STATX_BASIC_STATS | STATX_BTIME, &file) != 0 || !S_ISREG(file.stx_mode))
      continue;
    const ObjectId id{makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino};
    if (file.stx_nlink > 0) {
      // A data set that was there before the job is somebody else's.
      const time_t made_at = (file.stx_mask & STATX_BTIME ? file.stx_btime : file.stx_ctime).tv_sec;
      if (made_at < started_at_ || !IsOpenForWriting(link)) continue;
      if (written_files_.size() < kMostWrittenFiles) written_files_[path] = id;
    }
    objects_[id] = file.stx_blocks * kBlockBytes;
  }
}

void MemorySurvey::FindClosedFiles() {
  for (auto entry = written_files_.begin(); entry != written_files_.end();) {
    struct stat file;
    if (lstat(entry->first.c_str(), &file) != 0 || entry->second != ObjectId{file.st_dev, file.st_ino}) {
      entry = written_files_.erase(entry);
      continue;
    }
    objects_[entry->second] = file.st_blocks * kBlockBytes;
    ++entry;
  }
}

void MemorySurvey::FindSegments() {
  enum Column { kId = 1, kCreator = 4, kChangedAt = 13, kResidentBytes = 14 };
  ForEachLine(ReadFile("/proc/sysvipc/shm"), [&](const std::string& line) {
    const std::vector<int64_t> row = ParseNumbers(line);
    // A segment that is older than the job was made by another process, which happened to have the same PID.
    if (row.size() <= kResidentBytes || row[kChangedAt] < started_at_) return;
    const auto is_creator = [&](const Process& process) { return process.pid == row[kCreator]; };
    if (std::any_of(processes_.begin(), processes_.end(), is_creator)) objects_[{0, row[kId]}] = row[kResidentBytes];
  });
}

int64_t MemorySurvey::OverlapBytes() const {
  std::map<int64_t, int> forks;
  int sharers = 0;
  for (const Process& process : processes_) {
    ++forks[process.stack_address];
    sharers += process.shared_bytes > kNegligibleBytes;
  }
  int64_t overlap = 0;
  for (const Process& process : processes_) {
    const bool shares = process.shared_bytes > kNegligibleBytes;
    const bool maps_objects = shares && !objects_.empty();
    if (forks[process.stack_address] == 1 && !maps_objects && !(shares && sharers > 1)) continue;
    // The process's part of each page that it has. The file is empty once it has gone.
    const std::string rollup = ReadFile(ProcPath(process.pid, "smaps_rollup"));
    if (rollup.empty() && ReadStat(process.pid).value_or(ProcessStat{}).resident_bytes > 0) continue;
    int64_t own = BytesAfter(rollup, "\nPss:") - BytesAfter(rollup, "\nPss_File:");
    if (maps_objects) own -= MappedObjectBytes(process.pid);
    overlap += std::max<int64_t>(0, process.private_bytes + process.shared_bytes - std::max<int64_t>(0, own));
  }
  return overlap;
}

int64_t MemorySurvey::MappedObjectBytes(pid_t process) const {
  int64_t bytes = 0;
  bool is_object = false;
  ForEachLine(ReadFile(ProcPath(process, "smaps")), [&](const std::string& line) {
    unsigned major, minor;
    uint64_t inode;
    char sharing;
    if (sscanf(line.c_str(), "%*x-%*x %*3c%c %*x %x:%x %" SCNu64, &sharing, &major, &minor, &inode) == 4) {
      const dev_t device = line.find(" /SYSV") == std::string::npos ? makedev(major, minor) : 0;
      // Anonymous memory has device 0 and inode 0, as the first System V segment does, but is private.
      is_object = sharing == 's' && objects_.count({device, inode});
    } else if (is_object && StartsWith(line, "Pss:")) {
      bytes += BytesAfter(line, "Pss:");
    }
  });
  return bytes;
}

int64_t MemorySurvey::LargestPartBytes() const {
  int64_t largest = 0;
  for (const Process& process : processes_) largest = std::max(largest, process.private_bytes);
  for (const auto& [id, bytes] : objects_) largest = std::max(largest, bytes);
  return largest;
}

}  // namespace fairwarp
