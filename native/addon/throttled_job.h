#pragma once

#include <sched.h>

#include <optional>
#include <string>

#include "addon/tree_meter.h"
#include "addon/turns.h"

namespace fairwarp {

// A running job as the daemon meters it and, without cgroups, holds it back.
//
// Its supervisor does the stopping, which is all or nothing. To leave one core to a single thread and the rest to a
// many-threaded neighbour, the neighbour is narrowed instead: confined to fewer cores by its affinity.
class ThrottledJob {
 public:
  ThrottledJob(pid_t supervisor, pid_t leader, std::string run_directory);
  ~ThrottledJob() { Release(); }

  TreeMeter& meter() { return meter_; }
  Turn& turn() { return turn_; }
  double waited_seconds() const { return meter_.queued_seconds() + stopped_seconds_; }

  // Enters the meter's latest sample in the turn.
  void EndStep(double now);
  // Makes the job's width what the turn says.
  void Apply(double now);
  // Undoes every restriction, until the next Apply.
  void Release();

 private:
  void Stop(double now);
  bool Request(char request);
  void Narrow(int width, double now);
  void Widen(double now);
  bool StoreNarrowed(const cpu_set_t& cores);

  TreeMeter meter_;
  Turn turn_;
  const pid_t leader_;
  const std::string run_directory_;
  Fd hold_requests_;
  Fd narrowed_file_;

  double step_began_at_;
  double used_before_ = 0;
  double queued_before_ = 0;
  // What it has used since it was last told to stop.
  double leaked_seconds_ = 0;
  // How many steps in a row it has had to be told again, and since when.
  int leaky_steps_ = 0;
  double leaky_since_ = 0;
  double stopped_seconds_ = 0;

  bool released_ = true;
  bool stopped_ = false;
  // The cores of the latest narrowing. They are remembered for one step after it, to catch a child forked meanwhile.
  std::optional<cpu_set_t> narrowed_to_;
  int narrowed_width_ = kUnrestricted;
};

}  // namespace fairwarp
