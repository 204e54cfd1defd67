// Matches launches with the records of their execution, and turns both into spans for the daemon. Records come late,
// out of order, without times or not at all. It is pure, and for one thread.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "hooks/cuda/call.h"
#include "hooks/cuda/costs.h"

namespace fairwarp {

struct Execution {
  int gpu;
  uint32_t correlation;
  int64_t start_ns;
  int64_t end_ns;
  const std::string* name = nullptr;
  bool is_graph = false;
};

struct Backlog {
  int64_t since_ns = 0;        // 0 when everything has been reported.
  int64_t pending_ns = 0;      // How long the unreported work is expected to take.
  int64_t drains_at_ns = 0;    // When the GPU is expected to run out of work.
  bool unfinished = false;     // Some of the work is not known to have ended.
  bool in_collective = false;  // Some of it waits for other ranks.
};

class Timeline {
 public:
  using Report = std::function<void(const Span&)>;
  using Backlogs = std::array<Backlog, kMaxGpus>;

  Timeline(Predictions& predictions, Report report) : predictions_(predictions), report_(std::move(report)) {}

  void Add(const Call& call);
  void Add(const Execution& execution, int64_t now_ns);

  // Reports the spans of all launches that are known to have ended. When `ending`, it waits for no more records.
  Backlogs Advance(int64_t now_ns, bool ending = false);

  Meter meter() const { return meter_; }
  bool IsEmpty() const { return launches_.size() == estimated_.size(); }
  // Null for a kernel that has never been timed.
  const std::string* NameOf(uint64_t key) const;
  // The usual length of a span lately, or 0.
  int64_t typical_span_ns() const { return typical_span_ns_; }

 private:
  enum class RecordState : uint8_t { kUnknown, kTimed, kUntimed, kEstimated };

  struct Launch {
    Call call;
    RecordState record = RecordState::kUnknown;
    int64_t start_ns = 0;
    int64_t finished_by_ns = 0;  // Its end if timed, or else a time by which it is known to have ended; or 0.
  };

  struct Stream {
    std::deque<Launch*> queue;
    int64_t reported_until_ns = 0;
  };

  Launch* FindLaunch(const Execution& execution);
  static void NoteSync(Stream& stream, const Call& sync);
  static void InferFinishes(Stream& stream);
  void GiveUpOnOverdue(Stream& stream, int64_t now_ns, bool ending);
  void Retire(Stream& stream, int64_t now_ns, bool ending);
  int64_t EstimateEnd(const Stream& stream, int64_t start_ns, int64_t now_ns);
  void ReportRun(Stream& stream, const Launch& launch, int64_t start_ns, int64_t end_ns, bool measured);
  void Project(const Stream& stream, Backlog& backlog);
  void Emit(const Span& span);
  void Flush();
  void UpdateMeter(int64_t now_ns);
  Cost& CostOf(uint64_t key);
  int64_t ExpectedNs(const Launch& launch);

  Predictions& predictions_;
  Report report_;
  std::unordered_map<uint32_t, Launch> launches_;
  std::map<StreamKey, Stream> streams_;
  std::unordered_map<uint64_t, Cost> costs_;
  std::deque<uint32_t> estimated_;      // Kept in `launches_`, so that a very late record is not charged again.
  std::unordered_set<uint32_t> early_;  // Records that matched no launch, whose call may not have returned yet.
  Span merging_{};
  int64_t typical_span_ns_ = 0;

  // Recent records by outcome, which decide whether the meter is degraded. They decay within seconds.
  double timed_ = 0, untimed_ = 0, lost_ = 0;
  int64_t meter_updated_at_ns_ = 0;
  int64_t silent_since_ns_ = 0;  // The first launch since the last record, or 0.
  int64_t launches_in_silence_ = 0;
  int64_t lost_in_silence_ = 0;
  Meter meter_ = Meter::kMetered;
};

}  // namespace fairwarp
