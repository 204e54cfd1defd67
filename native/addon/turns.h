#pragma once

#include <vector>

// Weighted sharing for when the kernel will not do it: which jobs may run next, and on how many cores.
// Arithmetic only. ThrottledJob acts on the result.
namespace fairwarp {

constexpr int kStopped = 0;
constexpr int kUnrestricted = -1;

struct Turn {
  // Zero takes the job out of the sharing.
  double weight = 0;
  // Zero is none.
  double ceiling_cores = 0;

  // The job's entitlement so far, less what it used. Over all jobs it sums to zero.
  double credit_seconds = 0;
  // What the ceiling still allows.
  double allowance_seconds = 0;
  // Smoothed over the steps in which the job was not stopped.
  double used_cores = 0;
  double queued_cores = 0;
  bool ahead = false;
  // Steps for which it has yet to give up a core to load from outside.
  double yield_steps = 0;
  // kStopped, kUnrestricted, or the number of cores to confine the job to.
  int width = kUnrestricted;

  double wanted_cores() const { return used_cores + queued_cores; }
  bool waits() const;
  // Enters what happened in the step that has just ended.
  void Record(double used_seconds, double queued_seconds, double step_seconds);
};

// Sets each job's width.
void PlanTurns(const std::vector<Turn*>& turns, double cores, double step_seconds);

// How soon to plan again. Steps lengthen with the number of jobs, which keeps their total cost level.
double NextStepSeconds(const std::vector<Turn*>& turns);

}  // namespace fairwarp
