// Collectives as NCCL runs them. A rank's kernel spins until every rank has started its own, and data then passes
// through small buffers, so it moves only while all the ranks have their GPUs at about the same time.
#pragma once

#include <iterator>
#include <map>

#include "machine.h"

namespace gpu_double {

constexpr int64_t kExchangeStepNs = 50 * kMicrosecond;
// How far one rank's exchange may get ahead of another's: a few megabytes of buffer at tens of gigabytes a second.
constexpr int64_t kBufferedNs = 200 * kMicrosecond;

class Communicators {
 public:
  void Arrive(const Task& task, const SharedContext& context) { ++ranks_[task.communicator][&context].arrivals; }

  // Moves the rank's exchange on by `step_ns`, or returns false if it has to spin.
  bool Exchange(const Task& task, const SharedContext& context, int64_t step_ns) {
    auto& ranks = ranks_[task.communicator];
    Rank& rank = ranks[&context];
    if (static_cast<int>(ranks.size()) < task.ranks) return false;
    for (const auto& [peer_context, peer] : ranks) {
      if (peer.arrivals < rank.arrivals || peer.exchanged_ns + kBufferedNs <= rank.exchanged_ns) return false;
    }
    rank.exchanged_ns += step_ns;
    return true;
  }

  // What the rank has sent stays for its peers, and the communicator goes with the last of them.
  void Leave(const SharedContext& context) {
    for (auto entry = ranks_.begin(); entry != ranks_.end();) {
      bool in_use = false;
      for (auto& [each, rank] : entry->second) in_use |= !(rank.has_left |= each == &context);
      entry = in_use ? std::next(entry) : ranks_.erase(entry);
    }
  }

 private:
  struct Rank {
    int64_t arrivals = 0;
    int64_t exchanged_ns = 0;
    bool has_left = false;
  };

  std::map<int32_t, std::map<const SharedContext*, Rank>> ranks_;
};

}  // namespace gpu_double
