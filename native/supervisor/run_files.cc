#include "supervisor/run_files.h"

#include <cstdio>

#include "common/descriptors.h"
#include "common/files.h"

namespace fairwarp {
namespace {

constexpr char kStartFile[] = "start.json";
constexpr char kStartDraft[] = "start.draft";
constexpr char kExitFile[] = "exit.json";
constexpr char kExitDraft[] = "exit.draft";
constexpr size_t kReservedBytes = 4096;

std::string Quoted(const std::string& text) {
  std::string json = "\"";
  for (const unsigned char byte : text) {
    if (byte >= 0x20 && byte != '"' && byte != '\\') {
      json += byte;
      continue;
    }
    char escape[8];
    snprintf(escape, sizeof escape, "\\u%04x", byte);
    json += escape;
  }
  return json + '"';
}

std::string JsonOf(MemoryKill kill) {
  if (kill == MemoryKill::kNone) return "null";
  return Quoted(kill == MemoryKill::kOwnLimit ? "own-limit" : "machine");
}

std::string Field(const char* name, const std::string& json) { return ",\"" + std::string(name) + "\":" + json; }
std::string Field(const char* name, int64_t number) { return Field(name, std::to_string(number)); }
std::string Record(const std::string& fields) { return "{\"version\":1" + fields + "}\n"; }

}  // namespace

std::string ExitRecord(const Exit& exit) {
  return Record(Field("exitCode", exit.code) + Field("signal", exit.signal) + Field("failure", Quoted(exit.failure)) +
                Field("memoryKill", JsonOf(exit.memory_kill)) + Field("endedAtMs", exit.ended_at_ms) +
                Field("cpuMicroseconds", exit.cpu_microseconds) + Field("peakMemoryBytes", exit.peak_memory_bytes));
}

bool ClaimRun(const Launch& launch, pid_t leader, pid_t supervisor) {
  const std::string record =
      Record(Field("pid", leader) + Field("supervisorPid", supervisor) + Field("bootId", Quoted(launch.boot_id)) +
             Field("cgroupPath", Quoted(launch.cgroup_path)) + Field("cgroupVersion", launch.cgroup_version) +
             Field("watchedMemoryBytes", launch.watched_memory_bytes));
  const Fd draft(openat(kRunDirectoryFd, kStartDraft, O_WRONLY | O_CLOEXEC));
  return draft && WriteAll(draft.get(), record) == record.size() &&
         renameat(kRunDirectoryFd, kStartDraft, kRunDirectoryFd, kStartFile) == 0;
}

bool RunIsClaimed() { return faccessat(kRunDirectoryFd, kStartFile, F_OK, 0) == 0; }

bool ExitFile::Reserve() {
  draft_ = Fd(openat(kRunDirectoryFd, kExitDraft, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  return draft_ && WriteAll(draft_.get(), std::string(kReservedBytes, ' ')) == kReservedBytes;
}

bool ExitFile::Write(const std::string& record) {
  // The spaces after the record stay: JSON allows them, and truncating costs a flush on some filesystems.
  return pwrite(draft_.get(), record.data(), record.size(), 0) == static_cast<ssize_t>(record.size()) &&
         renameat(kRunDirectoryFd, kExitDraft, kRunDirectoryFd, kExitFile) == 0;
}

}  // namespace fairwarp
