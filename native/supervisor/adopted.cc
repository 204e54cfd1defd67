#include "supervisor/adopted.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <unordered_set>

#include "common/clock.h"
#include "common/descriptors.h"
#include "common/fd.h"
#include "common/files.h"
#include "supervisor/run_files.h"

namespace fairwarp {
namespace {

constexpr char kAdoptedDraft[] = "adopted.draft";

// A process whose first thread has exited shows as a zombie while its other threads run.
std::optional<ProcessStat> ReadLiving(pid_t pid) {
  const std::optional<ProcessStat> stat = ReadStat(pid);
  return stat && stat->state == 'Z' && stat->threads <= 1 ? std::nullopt : stat;
}

double TotalSecondsOf(pid_t pid, const ProcessStat& stat) {
  return std::max(0.0, CpuSecondsOf(pid)) + stat.reaped_cpu_seconds;
}

}  // namespace

Adopted::Adopted(const Launch& launch) : launch_(launch), daemon_(getppid()) {}

std::string Adopted::Take() {
  const auto [pid, start_ticks] = launch_.adopted->process;
  const std::string name = "Process " + std::to_string(pid);
  if (!IsOwners(pid) || !Add(pid) || members_[0].identity.start_ticks != start_ticks) {
    members_.clear();
    return name + " has ended.";
  }
  if (!ClaimRun(launch_, pid, getpid())) {
    return std::string("Cannot record the start of the job in Fairwarp's state folder: ") + strerror(errno) + ".";
  }
  if (!MoveToCgroup(pid)) {
    return name + " cannot be moved to the job's cgroup: " + strerror(errno) +
           ". A daemon that runs as root or with --cpu-control signals can adopt it.";
  }
  FindNew();
  offset_seconds_ = -cpu_seconds();
  // With a full disk the job is held and ended as usual, but not measured.
  Store();
  return "";
}

std::vector<pid_t> Adopted::Processes() {
  DropEnded();
  FindNew();
  Store();
  std::vector<pid_t> pids;
  for (const Member& member : members_) pids.push_back(member.identity.pid);
  return pids;
}

bool Adopted::HasLeader() {
  DropEnded();
  const auto [pid, start_ticks] = launch_.adopted->process;
  return !members_.empty() && members_[0].identity.pid == pid && members_[0].identity.start_ticks == start_ticks;
}

double Adopted::cpu_seconds() const {
  double seconds = offset_seconds_;
  for (const Member& member : members_) seconds += member.cpu_seconds;
  return seconds;
}

void Adopted::DropEnded() {
  std::vector<Member> living;
  std::unordered_set<pid_t> living_pids;
  for (const Member& member : members_) {
    const pid_t pid = member.identity.pid;
    const std::optional<ProcessStat> stat = ReadLiving(pid);
    if (stat && stat->start_ticks == member.identity.start_ticks) {
      living.push_back({member.identity, stat->parent, TotalSecondsOf(pid, *stat)});
      living_pids.insert(pid);
    } else if (!living_pids.count(member.parent)) {
      // A parent in the job would show this time among its reaped children's.
      offset_seconds_ += member.cpu_seconds;
    }
  }
  members_ = std::move(living);
}

// The cgroup also holds those that were orphaned before they were seen.
void Adopted::FindNew() {
  const std::vector<int64_t> listed = launch_.cgroup_version == 0
                                          ? std::vector<int64_t>{}
                                          : ParseNumbers(ReadFile(launch_.cgroup_path + "/cgroup.procs"));
  const std::unordered_set<pid_t> in_cgroup(listed.begin(), listed.end());
  std::unordered_set<pid_t> seen{0, daemon_, getpid()};
  for (const Member& member : members_) seen.insert(member.identity.pid);
  for (size_t next = 0; next < members_.size(); ++next) {
    const pid_t parent = members_[next].identity.pid;
    for (pid_t thread : ThreadsOf(parent)) {
      for (pid_t child : ParseNumbers(ReadFile(ThreadPath(parent, thread, "children")))) {
        if (!seen.insert(child).second) continue;
        if (in_cgroup.count(child) || (IsOwners(child) && MoveToCgroup(child))) Add(child);
      }
    }
  }
  for (pid_t pid : listed) {
    if (seen.insert(pid).second) Add(pid);
  }
}

// What another user already runs beneath the process, as through su, is not the owner's to stop.
bool Adopted::IsOwners(pid_t pid) const {
  return NumberAfter(ReadFile(ProcPath(pid, "status")), "\nUid:") == launch_.adopted->uid;
}

bool Adopted::Add(pid_t pid) {
  const std::optional<ProcessStat> stat = ReadLiving(pid);
  if (stat) members_.push_back({{pid, stat->start_ticks}, stat->parent, TotalSecondsOf(pid, *stat)});
  return stat.has_value();
}

bool Adopted::MoveToCgroup(pid_t pid) const {
  return launch_.cgroup_version == 0 || WriteSetting(launch_.cgroup_path + "/cgroup.procs", std::to_string(pid));
}

void Adopted::Store() {
  AdoptedList list;
  list.offset_seconds = offset_seconds_;
  for (const Member& member : members_) list.processes.push_back(member.identity);
  const std::string text = list.Encode();
  if (text == stored_) return;
  const Fd draft(openat(kRunDirectoryFd, kAdoptedDraft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  const bool stored = draft && WriteAll(draft.get(), text) == text.size() &&
                      renameat(kRunDirectoryFd, kAdoptedDraft, kRunDirectoryFd, kAdoptedFile) == 0;
  if (stored) stored_ = text;
}

}  // namespace fairwarp
