#include <sys/wait.h>

#include <csignal>
#include <random>

#include "channel/link.h"
#include "channel/progress_lines.h"
#include "channel/progress_pipe.h"
#include "check.h"
#include "hooks/cuda/event_queue.h"
#include "hooks/cuda/kernel_table.h"
#include "scratch_channel.h"

namespace fairwarp::test {
namespace {

// Links are never freed, and the leak checker should know that this is meant.
Link& Join(const ScratchChannel& channel) {
  static auto& links = *new std::vector<Link*>;
  return *links.emplace_back(Link::Open(channel.path().c_str()));
}

template <typename Action>
double SecondsOf(Action action) {
  const int64_t before_ns = NowNs();
  action();
  return (NowNs() - before_ns) / 1e9;
}

}  // namespace

TEST(AHeldJobIsFreedWhenItsControlsLapse) {
  ChannelSet set(1);
  const ScratchChannel channel(set);
  Link& link = Join(channel);
  Control& control = link.channel().summary.control;
  control = {1, 1, NowNs() + 200 * kMillisecond, 0, 0};
  link.WaitForTurn(0);
  CHECK(NowNs() >= control.valid_until_ns && link.IsDaemonSilent(NowNs()));
  control.valid_until_ns = INT64_MAX;
  CHECK(SecondsOf([&] { link.WaitForTurn(0); }) < 1);
}

TEST(ThreadsShareOneInterval) {
  ChannelSet set(1);
  const ScratchChannel channel(set);
  Link& link = Join(channel);
  set.SetControls(channel.job, {{}, 0, 5 * kMillisecond});
  const double seconds = SecondsOf([&] {
    std::vector<std::thread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&] {
        for (int unit = 0; unit < 10; ++unit) link.FinishUnit(kFrames);
      });
    }
    for (std::thread& thread : threads) thread.join();
  });
  CHECK(seconds > 0.18);
  CHECK(set.Read(channel.job).summary.totals.units[kFrames] == 40);
}

TEST(AKilledProcessGivesBackItsSlotAndMemory) {
  ChannelSet set(1);
  const ScratchChannel channel(set);
  Link& link = Join(channel);
  const pid_t child = fork();
  if (child == 0) {
    Join(channel).slot().gpus[0].memory_bytes = 1000;
    raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  link.slot().gpus[0].memory_bytes = 1;
  CHECK(link.JobMemoryBytes(0) == 1001);
  link.ForgetDeadProcesses();
  CHECK(link.JobMemoryBytes(0) == 1);
  Join(channel);
  CHECK(link.totals().slots_used == 2);
}

TEST(TheDaemonSurvivesAChannelThatIsOverwrittenOrCutShort) {
  ChannelSet set(1);
  const ScratchChannel channel(set);
  const Fd file(open(channel.path().c_str(), O_RDWR));
  std::mt19937_64 random;
  std::vector<int64_t> words(RingOffset(4) / sizeof(int64_t));
  JobControls controls;
  controls.shares[0].weight = 1;
  const int64_t started_ns = NowNs();
  for (int round = 0; round < 10; ++round) {
    for (int64_t& word : words) {
      const int64_t choices[] = {0, 3, -1, INT64_MIN, INT64_MAX, started_ns + int32_t(random()), int64_t(random())};
      word = choices[random() % std::size(choices)];
    }
    const size_t skipped = offsetof(Summary, saved) + sizeof(SavedUsage);
    const uint32_t slots_used = UINT32_MAX;
    CHECK(pwrite(file.get(), words.data(), words.size() * sizeof(int64_t) - skipped, skipped) > 0);
    CHECK(pwrite(file.get(), &slots_used, sizeof slots_used, offsetof(Summary, totals.slots_used)) > 0);
    set.Read(channel.job);
    set.SetControls(channel.job, controls);
    SleepNs(30 * kMillisecond);
  }
  CHECK(ftruncate(file.get(), 0) == 0);
  set.SetControls(channel.job, controls);
  const GpuUsage usage = set.Remove(channel.job).usage.at(0);
  CHECK(usage.used_ns >= 0 && usage.used_ns <= NowNs() - started_ns + 2 * kSecond);
}

TEST(TheEventQueueLosesNothingThatItAccepted) {
  constexpr int kThreads = 4, kEach = 5000;
  EventQueue<std::pair<int, int>, 256> queue;
  std::vector<std::thread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (int count = 0; count < kEach;) queue.Push({thread, count}) ? void(++count) : SleepNs(kMicrosecond);
    });
  }
  int next[kThreads] = {};
  for (int total = 0; total < kThreads * kEach; SleepNs(kMicrosecond)) {
    queue.Drain([&](const auto& event) { CHECK(event.second == next[event.first]++), ++total; });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(TheKernelTableKeepsTheCostliest) {
  static KernelRow rows[kKernelTableSize];
  AddToKernelTable(rows, {"_Z4gemmPfi", 1, 5000});
  for (int index = 0; index < 1000; ++index) AddToKernelTable(rows, {"k" + std::to_string(index), 1, index});
  AddToKernelTable(rows, {"_Z4gemmPfi", 2, 5000});
  CHECK(std::string(rows[0].name) == "gemm(float*, int)" && rows[0].count == 3 && rows[0].total_ns == 10000);
  for (const KernelRow& row : rows) CHECK(row.total_ns > 1000 - kKernelTableSize);
}

TEST(AProgressLineIsItsNumberOrOne) {
  ProgressLines lines;
  CHECK(lines.Count("32\n0.5\r\n\nstep 7\n-4\n1e99\n1") == 36.5);
  CHECK(lines.Count("0\n") == 10);
  CHECK(lines.Count(std::string(100000, '9') + '\n') == 1);
}

TEST(ABurstOfProgressLinesIsCountedAtTheJobsPace) {
  ChannelSet set(1);
  const ScratchChannel channel(set);
  ProgressPipe pipe(channel.folder);
  set.SetControls(channel.job, {{}, 0, 10 * kMillisecond});
  pipe.Start();
  const Fd writer(open((channel.folder + '/' + kProgressFile).c_str(), O_WRONLY));
  const auto counted = [&] { return set.Read(channel.job).summary.progress.micro_units / 1e6; };
  const auto report = [&](size_t lines, double awaited_units) {
    CHECK(write(writer.get(), std::string(lines, '\n').data(), lines) > 0);
    for (int tries = 0; tries < 5000 && counted() < awaited_units; ++tries) usleep(1000);
  };
  const int64_t began_ns = NowNs();
  report(1, 1);
  report(1000, 10);
  const double units = counted();
  CHECK(units >= 10 && units <= 5 + (NowNs() - began_ns) / (10 * kMillisecond));
  pipe.Finish();
  CHECK(counted() == 1001);
}

}  // namespace fairwarp::test
