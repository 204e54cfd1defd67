#include "addon/turns.h"

#include <algorithm>
#include <cmath>

namespace fairwarp {
namespace {

// A step is long enough to measure with the kernel's ticks, and never longer than a period of the control loop.
constexpr double kShortestStepSeconds = 0.02;
constexpr double kLongestStepSeconds = 0.25;
// Each job takes time to measure, so steps lengthen with their number and the scheduler's own CPU use stays level.
constexpr double kStepSecondsPerActiveJob = 0.008;
constexpr double kStepSecondsPerIdleJob = 0.003;
// Use is averaged over two of the shortest steps, since a single step is noisy.
constexpr double kSmoothingSeconds = 0.04;
// A job can save up this much of its appetite, which bounds how long the past affects the present.
constexpr double kSavingSeconds = 0.1;
// When steps are long it can save for several of them, or it would lose credit while it waited for its turn.
constexpr double kSavingSteps = 3;
// A job must be this far into debt to be held back, so that equal jobs are left alone.
constexpr double kSlackSeconds = 0.01;
// Any job spends a little time in the run queue. One that spends more than this is being kept waiting.
constexpr double kWaitingCores = 0.1;
// A job that wants less than this is asleep, and gives no reason to take short steps.
constexpr double kIdleCores = 0.001;
// Less of a core than this is left idle, sooner than crowd the jobs that are behind.
constexpr double kSpareCores = 0.25;
// A busy job that has its cores still waits this much for the kernel's own work, which is not blamed on outside load.
constexpr double kToleratedCores = 0.04;
// A job that is ahead gives up at most this much of a core for outside load, so that it is never starved by that.
constexpr double kMostLostCores = 0.4;

// Hands out the CPU time of the last step by weight. What a job cannot save goes to the others (water filling).
void SettleCredits(std::vector<Turn*> turns, double cores, double step_seconds) {
  const double saving_seconds = std::max(kSavingSeconds, kSavingSteps * step_seconds);
  const auto room = [&](const Turn* turn) {
    const double limit_cores = turn->ceiling_cores > 0 ? std::min(cores, turn->ceiling_cores) : cores;
    return saving_seconds * std::min(turn->wanted_cores(), limit_cores) - turn->credit_seconds;
  };
  std::sort(turns.begin(), turns.end(), [&](Turn* a, Turn* b) { return room(a) / a->weight < room(b) / b->weight; });

  double undivided_seconds = 0;
  double weight_left = 0;
  for (const Turn* turn : turns) {
    undivided_seconds -= turn->credit_seconds;
    weight_left += turn->weight;
  }
  for (Turn* turn : turns) {
    const double part = std::min(room(turn), undivided_seconds * turn->weight / std::max(weight_left, turn->weight));
    turn->credit_seconds += part;
    undivided_seconds -= part;
    weight_left -= turn->weight;
    turn->ahead = turn->credit_seconds < (turn->ahead ? -1e-6 : -kSlackSeconds);
  }
}

// A job that is kept waiting needs whole cores to itself, because the kernel shares a core by threads.
double ClaimedCores(const Turn& turn) {
  return turn.waits() ? std::max(1.0, std::ceil(turn.wanted_cores() - kSpareCores)) : turn.used_cores;
}

int WidthWithin(const Turn& turn, double cores_left, double cores) {
  const int width = std::ceil(cores_left - kSpareCores);
  if (width <= 0) return kStopped;
  return width >= cores || turn.wanted_cores() <= width + kSpareCores ? kUnrestricted : width;
}

// What a busy job still waits although it has its cores, because load from outside has settled on them.
double LostCores(const Turn& turn) {
  return turn.used_cores > kMostLostCores ? std::max(0.0, turn.queued_cores - kToleratedCores) : 0;
}

// Takes one more core from a narrowed job for some of the steps, which draws outside load away from the others.
// It goes by harm done, since outside load grows into whatever we leave idle.
void GiveWay(Turn& turn, double lost_cores) {
  turn.yield_steps += std::min(lost_cores, kMostLostCores);
  if (turn.yield_steps < 1) return;
  --turn.yield_steps;
  --turn.width;
}

bool OverCeiling(const Turn& turn) { return turn.ceiling_cores > 0 && turn.allowance_seconds < 0; }

}  // namespace

bool Turn::waits() const { return queued_cores > kWaitingCores; }

void Turn::Record(double used_seconds, double queued_seconds, double step_seconds) {
  credit_seconds = weight > 0 ? credit_seconds - used_seconds : 0;
  const double earned = allowance_seconds + ceiling_cores * step_seconds - used_seconds;
  allowance_seconds = ceiling_cores > 0 ? std::min(earned, ceiling_cores * std::max(kSavingSeconds, step_seconds)) : 0;
  if (width == kStopped) return;
  const double fresh = 1 - std::exp(-std::min(step_seconds, 2 * kSmoothingSeconds) / kSmoothingSeconds);
  used_cores += fresh * (used_seconds / step_seconds - used_cores);
  queued_cores += fresh * (queued_seconds / step_seconds - queued_cores);
}

void PlanTurns(const std::vector<Turn*>& turns, double cores, double step_seconds) {
  double cores_left = cores;
  std::vector<Turn*> sharing;
  for (Turn* turn : turns) {
    if (turn->weight > 0) {
      sharing.push_back(turn);
    } else {
      turn->width = OverCeiling(*turn) ? kStopped : kUnrestricted;
      if (turn->width != kStopped) cores_left -= turn->used_cores;
    }
  }
  SettleCredits(sharing, cores, step_seconds);
  std::sort(sharing.begin(), sharing.end(), [](Turn* a, Turn* b) {
    if (a->ahead != b->ahead) return b->ahead;
    return a->credit_seconds / a->weight > b->credit_seconds / b->weight;
  });

  // Those furthest behind take the cores first. A job that is ahead gets what they leave.
  cores_left = std::max(cores_left, 1.0);
  double lost_cores = 0;
  bool someone_waits = false;
  for (Turn* turn : sharing) {
    const bool was_held = turn->width != kUnrestricted;
    if (OverCeiling(*turn)) {
      turn->width = kStopped;
      continue;
    }
    turn->width = kUnrestricted;
    if (turn->ahead && (someone_waits || was_held)) {
      turn->width = WidthWithin(*turn, cores_left, cores);
      if (turn->width != kUnrestricted && turn->width != kStopped && was_held) GiveWay(*turn, lost_cores);
    }
    if (!turn->ahead) lost_cores += LostCores(*turn);
    cores_left -= ClaimedCores(*turn);
    someone_waits |= turn->waits() || was_held;
  }
}

double NextStepSeconds(const std::vector<Turn*>& turns) {
  double seconds = 0;
  int competitors = 0;
  bool contended = false;
  bool limited = false;
  for (const Turn* turn : turns) {
    const bool active = turn->wanted_cores() > kIdleCores;
    seconds += active ? kStepSecondsPerActiveJob : kStepSecondsPerIdleJob;
    competitors += active && turn->weight > 0;
    contended |= turn->waits() || turn->width != kUnrestricted;
    limited |= active && turn->ceiling_cores > 0;
  }
  const bool urgent = limited || (contended && competitors > 1);
  return urgent ? std::clamp(seconds, kShortestStepSeconds, kLongestStepSeconds) : kLongestStepSeconds;
}

}  // namespace fairwarp
