#include "addon/tree_meter.h"

#include <signal.h>

#include <algorithm>
#include <cmath>

#include "common/adopted_list.h"
#include "common/clock.h"
#include "common/files.h"

namespace fairwarp {
namespace {

constexpr double kLongestInspectionGapSeconds = 0.9;
constexpr int kMostPasses = 3;
// /proc gives the time of reaped children in whole ticks, so totals may be off by a few.
constexpr double kTickErrorSeconds = 0.05;
constexpr double kRecentSeconds = 0.5;

}  // namespace

TreeMeter::TreeMeter(pid_t supervisor, const std::string& run_directory) : supervisor_(supervisor) {
  const std::optional<AdoptedList> adopted = AdoptedList::Read(run_directory);
  if (!adopted) return;
  adopted_directory_ = run_directory;
  unreaped_seconds_ = adopted->offset_seconds;
  Sample(ClockSeconds());
  // What they waited for before now is no sign of what they want.
  queued_seconds_ = 0;
}

void TreeMeter::Sample(double now, bool thorough) {
  // A child that is reaped between two readings would count twice or not at all, so read until nothing moves.
  for (int pass = 0; pass < kMostPasses; ++pass) {
    const bool some_exited = ReadClocks();
    if (pass > 0 && !some_exited) break;
    if (!InspectTree(now, thorough, some_exited)) break;
  }
  const double elapsed_seconds = now - sampled_at_;
  sampled_at_ = now;
  UpdateQueued(UpdateUsed(elapsed_seconds), elapsed_seconds);
}

// Returns whether any process has gone.
bool TreeMeter::ReadClocks() {
  const size_t count_before = processes_.size();
  for (auto entry = processes_.begin(); entry != processes_.end();) {
    Process& process = entry->second;
    const double cpu_seconds = CpuSecondsOf(process.pid);
    // A clock that went back belongs to a new process with the same PID.
    if (cpu_seconds < process.cpu_seconds) {
      entry = processes_.erase(entry);
      continue;
    }
    if (cpu_seconds > process.cpu_seconds) process.ran_since_sample = process.ran_since_inspection = true;
    process.cpu_seconds = cpu_seconds;
    ++entry;
  }
  return processes_.size() < count_before;
}

// Returns whether any child's time has moved to its parent.
bool TreeMeter::InspectTree(double now, bool thorough, bool some_exited) {
  std::vector<pid_t> to_inspect;
  for (const auto& [pid, process] : processes_) {
    const bool due = process.ran_since_inspection && (thorough || now >= process.inspect_at);
    if (due || (some_exited && process.is_parent)) to_inspect.push_back(pid);
  }

  bool reaped = false;
  const auto inspect = [&](Process& process) {
    const double reaped_before = process.stat.reaped_cpu_seconds;
    const bool alive = Inspect(process, now, to_inspect);
    reaped |= !alive || process.stat.reaped_cpu_seconds != reaped_before;
    return alive;
  };
  if (!adopted_directory_.empty()) FindAdopted(to_inspect);
  const bool was_empty = processes_.empty();
  bool may_have_orphans = some_exited || was_empty;
  if (may_have_orphans) inspect(supervisor_);
  while (!to_inspect.empty()) {
    const auto entry = processes_.find(to_inspect.back());
    to_inspect.pop_back();
    if (entry == processes_.end()) continue;
    if (!inspect(entry->second)) processes_.erase(entry);
    // Orphans can also come from a child too short-lived to be seen, or come and go unseen themselves.
    if (to_inspect.empty() && !may_have_orphans) {
      may_have_orphans = true;
      if (thorough || now >= supervisor_.inspect_at) inspect(supervisor_);
    }
  }
  return reaped;
}

// Returns false if the process has gone, or is not the job's.
bool TreeMeter::Inspect(Process& process, double now, std::vector<pid_t>& to_inspect) {
  const std::optional<ProcessStat> stat = ParseStat(process.stat_file.Read());
  if (!stat) return false;
  if (process.cpu_seconds < 0 && &process != &supervisor_) {
    const bool is_descendant = stat->parent == supervisor_.pid || processes_.count(stat->parent);
    if (adopted_directory_.empty() ? !is_descendant : stat->start_ticks != process.listed_start_ticks) return false;
    process.cpu_seconds = CpuSecondsOf(process.pid);
    process.ran_since_sample = true;
    if (process.cpu_seconds < 0) return false;
  }

  bool changed = stat->reaped_cpu_seconds != process.stat.reaped_cpu_seconds ||
                 stat->resident_bytes > process.stat.resident_bytes + process.stat.resident_bytes / 16;
  process.stat = *stat;
  changed |= ListThreads(process);
  // The supervisor says which of an adopted process's children are the job's.
  process.is_parent |= !adopted_directory_.empty();
  if (adopted_directory_.empty()) changed |= FindChildren(process, to_inspect);
  if (changed) process.changed_at = now;
  process.inspect_at = now + std::min((now - process.changed_at) / 2, kLongestInspectionGapSeconds);
  process.ran_since_inspection = false;
  return true;
}

// Threads that have exited are dropped as their counters are read, so a new one always shows in the count.
bool TreeMeter::ListThreads(Process& process) {
  if (process.threads.size() == process.stat.threads) return false;
  const pid_t pid = process.pid;
  for (pid_t id : process.stat.threads == 1 ? std::vector<pid_t>{pid} : ThreadsOf(pid)) {
    if (process.threads.count(id)) continue;
    process.threads.emplace(
        id, Thread{ProcFile(ThreadPath(pid, id, "schedstat")), ProcFile(ThreadPath(pid, id, "children"))});
  }
  return true;
}

bool TreeMeter::FindChildren(Process& process, std::vector<pid_t>& to_inspect) {
  bool found = false;
  for (auto& [id, thread] : process.threads) {
    for (pid_t child : ParseNumbers(thread.children.Read())) {
      process.is_parent = true;
      if (!processes_.try_emplace(child, child).second) continue;
      to_inspect.push_back(child);
      found = true;
    }
  }
  return found;
}

void TreeMeter::FindAdopted(std::vector<pid_t>& to_inspect) {
  const AdoptedList list = AdoptedList::Read(adopted_directory_).value_or(AdoptedList{});
  for (const auto& [pid, start_ticks] : list.processes) {
    const auto [entry, is_new] = processes_.try_emplace(pid, pid);
    if (!is_new) continue;
    entry->second.listed_start_ticks = start_ticks;
    to_inspect.push_back(pid);
  }
}

// Returns the increase.
double TreeMeter::UpdateUsed(double elapsed_seconds) {
  static const double machine_cores = sysconf(_SC_NPROCESSORS_ONLN);
  double total = unreaped_seconds_ + supervisor_.stat.reaped_cpu_seconds;
  for (const auto& [pid, process] : processes_) total += process.cpu_seconds + process.stat.reaped_cpu_seconds;

  // A total that falls, or rises faster than the machine can run, is believed only when it is seen twice.
  const double change = total - used_seconds_;
  const bool surprising = change < -kTickErrorSeconds || change > elapsed_seconds * machine_cores + kTickErrorSeconds;
  doubted_last_sample_ = surprising && !doubted_last_sample_;
  if (doubted_last_sample_) return 0;
  if (change < -kTickErrorSeconds) unreaped_seconds_ -= change;
  used_seconds_ = std::max(used_seconds_, total);
  return std::max(0.0, change);
}

void TreeMeter::UpdateQueued(double used_delta, double elapsed_seconds) {
  double ran = 0;
  double queued = 0;
  size_t thread_count = 0;
  for (auto& [pid, process] : processes_) {
    thread_count += process.threads.size();
    if (!std::exchange(process.ran_since_sample, false)) continue;
    for (auto entry = process.threads.begin(); entry != process.threads.end();) {
      Thread& thread = entry->second;
      const std::vector<int64_t> counters = ParseNumbers(thread.schedstat.Read());
      if (counters.size() < 2) {
        entry = process.threads.erase(entry);
        process.inspect_at = 0;
        continue;
      }
      ran += std::max<int64_t>(0, counters[0] - std::exchange(thread.ran_ns, counters[0])) * 1e-9;
      queued += std::max<int64_t>(0, counters[1] - std::exchange(thread.queued_ns, counters[1])) * 1e-9;
      ++entry;
    }
  }

  // The kernel forgets how long an exited thread waited. Assume that it waited as the observed ones have lately.
  const double kept = std::exp(-elapsed_seconds / kRecentSeconds);
  recent_ran_seconds_ = recent_ran_seconds_ * kept + ran;
  recent_queued_seconds_ = recent_queued_seconds_ * kept + queued;
  unobserved_seconds_ = std::max(unobserved_seconds_ + used_delta - ran, -kTickErrorSeconds);
  if (unobserved_seconds_ > 0 && recent_ran_seconds_ > 0) {
    const double estimate = unobserved_seconds_ * recent_queued_seconds_ / recent_ran_seconds_;
    queued += std::min(estimate, thread_count * elapsed_seconds);
  }
  unobserved_seconds_ = std::min(unobserved_seconds_, 0.0);
  queued_seconds_ += queued;
}

int64_t TreeMeter::resident_bytes() const {
  int64_t bytes = 0;
  for (const auto& [pid, process] : processes_) bytes += process.stat.resident_bytes;
  return bytes;
}

std::vector<pid_t> TreeMeter::Pids() const {
  std::vector<pid_t> pids;
  for (const auto& [pid, process] : processes_) pids.push_back(pid);
  return pids;
}

std::vector<pid_t> TreeMeter::Threads() const {
  std::vector<pid_t> ids;
  for (const auto& [pid, process] : processes_) {
    for (const auto& [id, thread] : process.threads) ids.push_back(id);
  }
  return ids;
}

void TreeMeter::Signal(int signal, pid_t group) const {
  bool group_exists = false;
  for (const auto& [pid, process] : processes_) {
    if (getpgid(pid) == group) {
      group_exists = true;
    } else {
      kill(pid, signal);
    }
  }
  if (group_exists) kill(-group, signal);
}

}  // namespace fairwarp
