#include "common/process_tree.h"

#include <unistd.h>

#include <unordered_set>

#include "common/files.h"

namespace fairwarp {

std::string ProcPath(pid_t pid, const std::string& file) { return "/proc/" + std::to_string(pid) + "/" + file; }

std::string ThreadPath(pid_t pid, pid_t thread, const std::string& file) {
  return ProcPath(pid, "task/" + std::to_string(thread) + "/" + file);
}

std::optional<ProcessStat> ParseStat(const std::string& text) {
  static const double ticks_per_second = sysconf(_SC_CLK_TCK);
  static const int64_t page_bytes = sysconf(_SC_PAGESIZE);
  // The name may hold spaces and brackets. A one-letter state follows it, and then the numbers, from field 4.
  const size_t name_end = text.rfind(')');
  if (name_end == std::string::npos || name_end + 3 > text.size()) return std::nullopt;
  const std::vector<int64_t> numbers = ParseNumbers(text.substr(name_end + 3));
  if (numbers.size() < 25) return std::nullopt;
  const auto field = [&](size_t number_in_man_page) { return numbers[number_in_man_page - 4]; };

  constexpr int64_t kExitingFlag = 4;
  ProcessStat stat;
  stat.state = text[name_end + 2];
  stat.exiting = field(9) & kExitingFlag;
  stat.parent = field(4);
  stat.group = field(5);
  stat.session = field(6);
  stat.reaped_cpu_seconds = (field(16) + field(17)) / ticks_per_second;
  stat.threads = field(20);
  stat.start_ticks = field(22);
  stat.resident_bytes = field(24) * page_bytes;
  stat.stack_address = field(28);
  return stat;
}

std::optional<ProcessStat> ReadStat(pid_t pid) { return ParseStat(ReadFile(ProcPath(pid, "stat"))); }

std::optional<ProcessStat> ReadStat(pid_t pid, pid_t thread) {
  return ParseStat(ReadFile(ThreadPath(pid, thread, "stat")));
}

std::vector<pid_t> ThreadsOf(pid_t pid) {
  const std::vector<int64_t> threads = ListNumbered(ProcPath(pid, "task"));
  return {threads.begin(), threads.end()};
}

std::vector<pid_t> DescendantsOf(pid_t root) {
  std::vector<pid_t> tree{root};
  // A process whose parent exits during the walk can be met twice.
  std::unordered_set<pid_t> seen;
  for (size_t next = 0; next < tree.size(); ++next) {
    const pid_t pid = tree[next];
    for (pid_t thread : ThreadsOf(pid)) {
      for (pid_t child : ParseNumbers(ReadFile(ThreadPath(pid, thread, "children")))) {
        if (seen.insert(child).second) tree.push_back(child);
      }
    }
  }
  tree.erase(tree.begin());
  return tree;
}

}  // namespace fairwarp
