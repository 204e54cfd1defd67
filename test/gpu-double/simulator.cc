// gpu-simulator FILE GPUS MEMORY_BYTES SLICE_NS SWITCH_NS
// Owns the timeline of every GPU and keeps the true ledger. Each line of input is answered with the ledger as a line
// of JSON, and the end of input ends it.
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <map>
#include <mutex>
#include <thread>

#include "scheduler.h"

namespace gpu_double {
namespace {

constexpr int64_t kPollNs = 2 * kMillisecond;
// The end of a collective cannot be foreseen, and looking more often would take a core from the jobs.
constexpr int64_t kCollectivePollNs = 300 * kMicrosecond;
constexpr int64_t kRollCallNs = 20 * kMillisecond;
constexpr int64_t kLoadPeriodNs = 200 * kMillisecond;

class Simulator {
 public:
  Simulator(Machine& machine, int fd, int64_t slice_ns, int64_t switch_ns)
      : machine_(machine), fd_(fd), gpus_(machine.gpu_count, slice_ns, switch_ns) {}

  // Returns when to step again, unless the doorbell rings first.
  int64_t Step() {
    const int64_t now_ns = NowNs();
    if (const uint32_t rung = Load(machine_.doorbell); rung != rung_ || now_ns >= roll_call_at_ns_) {
      rung_ = rung;
      CallRoll(now_ns);
    }
    gpus_.Advance(now_ns);
    int64_t wake_ns = now_ns + (members_.empty() ? kSecond : kPollNs);
    for (auto& [context, member] : members_) {
      const bool moved = std::exchange(member.announced, context->scheduled) != context->scheduled;
      if (moved) Add(context->news, 1);
      if (Load(context->waiters) == 0) continue;
      if (moved) FutexWakeAll(&context->news);
      if (context->scheduled == Load(context->submitted)) continue;
      const Scheduler& gpu = gpus_[context->gpu];
      wake_ns = std::min(wake_ns, gpu.IsInCollective() ? now_ns + kCollectivePollNs : gpu.free_at_ns());
    }
    if (now_ns >= loads_at_ns_ + kLoadPeriodNs) MeasureLoads(now_ns);
    return wake_ns;
  }

  void PrintLedger() {
    roll_call_at_ns_ = 0;
    Step();
    std::string entries = departed_;
    for (const auto& [context, member] : members_) {
      entries += Entry(*context, true);
      context->longest_stall_ns = 0;
    }
    if (!entries.empty()) entries.pop_back();
    std::printf("{\"atSeconds\":%.6f,\"contexts\":[%s]}\n", NowNs() / 1e9, entries.c_str());
    std::fflush(stdout);
  }

 private:
  struct Member {
    uint64_t announced = 0;
    int64_t measured_busy_ns = 0;
  };

  static std::string Entry(const SharedContext& context, bool alive) {
    char text[400];
    std::snprintf(text, sizeof text,
                  R"({"label":"%s","pid":%d,"gpu":%d,"alive":%s,"busySeconds":%.9f,"launches":%lu,"queued":%lu,)"
                  R"("memoryBytes":%ld,"spinSeconds":%.9f,"longestStallSeconds":%.6f,"flushes":%ld},)",
                  context.label, context.pid, context.gpu, alive ? "true" : "false", context.busy_ns / 1e9,
                  context.scheduled, Load(context.submitted) - context.scheduled,
                  alive ? Load(context.memory_bytes) : 0, context.spin_ns / 1e9, context.longest_stall_ns / 1e9,
                  Load(context.flushes));
    return text;
  }

  void CallRoll(int64_t now_ns) {
    const bool check_locks = now_ns >= roll_call_at_ns_;
    if (check_locks) roll_call_at_ns_ = now_ns + kRollCallNs;
    for (int index = 0; index < kMostContexts; ++index) {
      SharedContext& context = machine_.contexts[index];
      const State state = Load(context.state);
      if (state == State::kFree || state == State::kClaimed) continue;
      if (members_.try_emplace(&context).second) gpus_[context.gpu].Join(context);
      if (state == State::kLive && (!check_locks || IsByteLocked(fd_, index))) continue;
      gpus_.Leave(context);
      members_.erase(&context);
      departed_ += Entry(context, false);
      Store(context.state, State::kFree);
    }
  }

  void MeasureLoads(int64_t now_ns) {
    const int64_t period_ns = now_ns - std::exchange(loads_at_ns_, now_ns);
    for (auto& [context, member] : members_) {
      // To NVML, a spinning kernel is as busy as any.
      const int64_t total_ns = context->busy_ns + context->spin_ns;
      const int64_t busy_ns = total_ns - std::exchange(member.measured_busy_ns, total_ns);
      Store(context->load_percent, std::min<int64_t>(100, (100 * busy_ns + period_ns / 2) / period_ns));
    }
  }

  Machine& machine_;
  const int fd_;
  Gpus gpus_;
  std::map<SharedContext*, Member> members_;
  std::string departed_;
  uint32_t rung_ = 0;
  int64_t roll_call_at_ns_ = 0;
  int64_t loads_at_ns_ = 0;
};

// A real GPU does not queue for a core. Without the privilege, waits for the GPU end a little later under load.
void AskToRunPromptly() {
  const sched_param lowest_real_time = {1};
  if (sched_setscheduler(0, SCHED_FIFO, &lowest_real_time) != 0) setpriority(PRIO_PROCESS, 0, -20);
  prctl(PR_SET_TIMERSLACK, 1000);
}

}  // namespace
}  // namespace gpu_double

int main(int count, char** arguments) {
  using namespace gpu_double;
  if (count != 6) Misuse("usage: gpu-simulator FILE GPUS MEMORY_BYTES SLICE_NS SWITCH_NS");
  int fd = open(arguments[1], O_RDWR | O_CREAT | O_EXCL, 0600);
  // Jobs may run as other users.
  if (fd < 0 || fchmod(fd, 0666) != 0 || ftruncate(fd, sizeof(Machine)) != 0) Misuse("cannot make ", arguments[1]);
  setenv("GPU_DOUBLE", arguments[1], 1);
  Machine& machine = *OpenMachine(fd);
  machine.gpu_count = std::atoi(arguments[2]);
  machine.memory_bytes = std::atoll(arguments[3]);
  Simulator simulator(machine, fd, std::atoll(arguments[4]), std::atoll(arguments[5]));

  AskToRunPromptly();
  std::mutex mutex;
  std::thread([&] {
    for (;;) {
      const uint32_t rung = Load(machine.doorbell);
      std::unique_lock<std::mutex> lock(mutex);
      const int64_t wake_ns = simulator.Step();
      lock.unlock();
      FutexWait(machine.doorbell, rung, std::max(wake_ns - NowNs(), 10 * kMicrosecond));
    }
  }).detach();
  for (int byte; (byte = std::getchar()) != EOF;) {
    const std::lock_guard<std::mutex> lock(mutex);
    if (byte == '\n') simulator.PrintLedger();
  }
  _exit(0);
}
