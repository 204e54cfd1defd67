// Tells by its name whether a kernel spins until other ranks have started theirs.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace fairwarp {

// NCCL's and NVSHMEM's kernels, the all-reduce that vLLM and SGLang bring along, and PyTorch's for symmetric memory.
constexpr const char* kCollectiveNames[] = {"nccl", "nvshmem", "cross_device_reduce", "_shot_all_reduce",
                                            "multimem_all_"};

// Mangled names run to kilobytes, so each thread remembers its answers by the name's address.
inline bool IsCollective(const char* name) {
  struct Answer {
    const char* name;
    bool is_collective;
  };
  thread_local std::array<Answer, 509> answers{};
  Answer& answer = answers[reinterpret_cast<uintptr_t>(name) % answers.size()];
  if (answer.name == name) return answer.is_collective;
  const auto is_in_name = [&](const char* part) { return name && std::strstr(name, part); };
  answer = {name, std::any_of(std::begin(kCollectiveNames), std::end(kCollectiveNames), is_in_name)};
  return answer.is_collective;
}

}  // namespace fairwarp
