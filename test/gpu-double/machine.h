// The memory that the simulator shares with the fake libraries, and the switches that make them misbehave.
#pragma once

#include <sys/mman.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "channel/shared_memory.h"

namespace gpu_double {

using namespace fairwarp;

constexpr int kMostContexts = 256;
constexpr int kQueueDepth = 1024;
constexpr int64_t kContextBytes = 300 << 20;
constexpr int64_t kReservedBytes = 256 << 20;

// What a kernel or graph asks of the GPU. A collective's exchange follows the computing, and needs all its ranks.
struct Task {
  int64_t compute_ns = 0;
  int64_t exchange_ns = 0;
  int32_t communicator = 0;
  int32_t ranks = 0;
};

struct Operation {
  int64_t submitted_ns;
  Task task;
  int64_t start_ns = 0;  // The simulator's. The span includes the turns of other contexts, as on a real GPU.
  int64_t end_ns = 0;
};

// Of all that a context's memory holds, only the word that last filled each of its first allocations is kept.
using Contents = std::array<uint32_t, 64>;

enum class State : uint32_t { kFree, kClaimed, kLive, kClosed };

// Its process holds a lock on the byte of the file that has the context's index.
struct SharedContext {
  State state;
  int32_t pid;
  int32_t gpu;
  char label[64];
  int64_t memory_bytes;  // 0 while its memory is on the host.
  Contents contents;
  uint64_t submitted;
  uint32_t waiters;
  int64_t flushes;

  // Written by the simulator.
  uint64_t scheduled;  // So many operations have an end, which may be up to a slice ahead of the clock.
  uint32_t news;       // A futex.
  uint32_t load_percent;
  int64_t busy_ns;  // Useful time, which leaves out the next.
  int64_t spin_ns;  // In collectives, waiting for other ranks.
  int64_t useful_until_ns;
  int64_t longest_stall_ns;  // Between two pieces of useful work, since the ledger was last read.

  Operation queue[kQueueDepth];
};

struct Machine {
  int32_t gpu_count;
  int64_t memory_bytes;
  uint32_t doorbell;  // A futex that wakes the simulator. Launching never rings it, and so makes no system call.
  SharedContext contexts[kMostContexts];

  int64_t UsedBytes(int gpu) const {
    int64_t bytes = 0;
    for (const SharedContext& each : contexts) {
      if (Load(each.state) == State::kLive && each.gpu == gpu) bytes += Load(each.memory_bytes);
    }
    return bytes;
  }
  int64_t FreeBytes(int gpu) const { return memory_bytes - kReservedBytes - UsedBytes(gpu); }
  void Ring() {
    Add(doorbell, 1);
    FutexWakeAll(&doorbell);
  }
};

// Null when no simulator was named. The descriptor stays open, since closing any would drop the process's locks.
inline Machine* OpenMachine(int& fd) {
  const char* path = std::getenv("GPU_DOUBLE");
  fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
  void* memory = mmap(nullptr, sizeof(Machine), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<Machine*>(memory);
}

// Every byte of a GPU's UUID is 0xd0 plus its index.
inline std::string UuidText(int gpu) {
  std::string text = "GPU";
  for (int byte = 0; byte < 16; ++byte) {
    if (byte == 0 || (byte >= 4 && byte <= 10 && byte % 2 == 0)) text += '-';
    text += {'d', "0123456789abcdef"[gpu]};
  }
  return text;
}

// The value of a switch in GPU_DOUBLE_FAULTS, which reads "name=value,name=value". double.ts lists them.
inline double Fault(const std::string& name) {
  const char* faults = std::getenv("GPU_DOUBLE_FAULTS");
  const std::string list = std::string(",") + (faults ? faults : "");
  const size_t at = list.find(',' + name + '=');
  return at == list.npos ? 0 : std::atof(list.c_str() + at + name.size() + 2);
}

// For what a real driver would answer with a hang or a crash.
[[noreturn]] inline void Misuse(const char* what, const char* detail = "") {
  std::fprintf(stderr, "GPU double: %s%s\n", what, detail);
  std::abort();
}

}  // namespace gpu_double
