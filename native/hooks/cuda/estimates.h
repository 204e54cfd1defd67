// When untraced kernels ran, as far as their usual lengths and the program's own waits for the GPU can tell.
// It is pure, and for one thread.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "channel/layout.h"
#include "hooks/cuda/call.h"

namespace fairwarp {

class Estimates {
 public:
  using Report = std::function<void(const Span&)>;

  struct Total {
    int64_t count = 0;
    int64_t total_ns = 0;
  };

  explicit Estimates(Report report) : report_(std::move(report)) {}

  // Every call is given, traced or not.
  void Add(const Call& call);
  // A traced launch has ended, and so has what was queued before the sample.
  void NoteSampleEnded(int64_t now_ns);
  // Reports the time up to now. A program that is waiting for the GPU still has work there, whatever was expected.
  void Advance(int64_t now_ns, bool program_waits);

  // What has been launched since the last call, by cost key.
  std::unordered_map<uint64_t, Total> TakeTotals();

 private:
  struct Stream {
    int gpu = 0;
    int64_t from_ns = 0;     // It has been reported up to here,
    int64_t free_at_ns = 0;  // and is expected to run out of work here,
    int64_t idle_ns = 0;     // having stood idle for this long in between.
    int64_t since_sample_ns = 0;
    bool may_be_running = false;
    bool overruns = false;
  };

  void ReportUpTo(Stream& stream, int64_t until_ns);

  Report report_;
  std::map<StreamKey, Stream> streams_;
  std::unordered_map<uint64_t, Total> totals_;
};

}  // namespace fairwarp
