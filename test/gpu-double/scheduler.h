// The simulated GPUs. On each, contexts take turns, and a turn ends with its slice or when the context has nothing
// ready. It reads no clock: operations carry the time of their submission, so a late call gives the same timeline.
#pragma once

#include <algorithm>
#include <vector>

#include "communicators.h"

namespace gpu_double {

class Scheduler {
 public:
  Scheduler(int64_t slice_ns, int64_t switch_ns, Communicators& communicators)
      : slice_ns_(slice_ns), switch_ns_(switch_ns), communicators_(communicators) {}

  void Join(SharedContext& context) { runners_.push_back({&context}); }

  void Leave(const SharedContext& context) {
    const auto is_leaving = [&](const Runner& runner) { return runner.context == &context; };
    runners_.erase(std::remove_if(runners_.begin(), runners_.end(), is_leaving), runners_.end());
    turn_left_ns_ = 0;
  }

  // A turn that has begun cannot be interrupted, so it is played out even past `now_ns`, as far as any collective.
  void Advance(int64_t now_ns) {
    while (!runners_.empty()) {
      if (turn_left_ns_ > 0 && ReadyAt(runners_.back()) <= free_at_ns_) {
        if (IsInCollective() && free_at_ns_ > now_ns) break;
        Run(runners_.back());
      } else if (free_at_ns_ > now_ns || !BeginTurn()) {
        break;
      }
    }
    free_at_ns_ = std::max(free_at_ns_, now_ns);
  }

  int64_t free_at_ns() const { return free_at_ns_; }

  bool IsInCollective() const { return !runners_.empty() && runners_.back().exchanging; }

 private:
  struct Runner {
    SharedContext* context;
    int64_t done_ns = 0;  // Of its first unfinished operation.
    bool exchanging = false;
  };

  static int64_t ReadyAt(const Runner& runner) {
    const SharedContext& context = *runner.context;
    if (context.scheduled == Load(context.submitted)) return INT64_MAX;
    return context.queue[context.scheduled % kQueueDepth].submitted_ns;
  }

  // The last runner is the one whose turn it is, and the first has waited longest.
  bool BeginTurn() {
    turn_left_ns_ = 0;
    auto next = runners_.end();
    int64_t start_ns = INT64_MAX;
    for (auto runner = runners_.begin(); runner != runners_.end(); ++runner) {
      const int64_t ready_ns = std::max(free_at_ns_, ReadyAt(*runner));
      if (ready_ns < start_ns) next = runner, start_ns = ready_ns;
    }
    if (next == runners_.end()) return false;
    free_at_ns_ = start_ns + (next + 1 == runners_.end() ? 0 : switch_ns_);
    std::rotate(next, next + 1, runners_.end());
    turn_left_ns_ = slice_ns_;
    return true;
  }

  void Run(Runner& runner) {
    SharedContext& context = *runner.context;
    Operation& operation = context.queue[context.scheduled % kQueueDepth];
    if (runner.done_ns == 0) operation.start_ns = free_at_ns_;
    const Task& task = operation.task;
    const int64_t left_ns = task.compute_ns + (runner.exchanging ? task.exchange_ns : 0) - runner.done_ns;
    const int64_t run_ns = std::min({left_ns, turn_left_ns_, runner.exchanging ? kExchangeStepNs : left_ns});
    const bool useful = !runner.exchanging || communicators_.Exchange(task, context, run_ns);
    if (useful && context.useful_until_ns > 0)
      context.longest_stall_ns = std::max(context.longest_stall_ns, free_at_ns_ - context.useful_until_ns);
    free_at_ns_ += run_ns;
    turn_left_ns_ -= run_ns;
    (useful ? context.busy_ns : context.spin_ns) += run_ns;
    if (!useful) return;
    context.useful_until_ns = free_at_ns_;
    runner.done_ns += run_ns;
    if (run_ns < left_ns) return;
    runner.exchanging = !runner.exchanging && task.exchange_ns > 0;
    if (runner.exchanging) return communicators_.Arrive(task, context);
    runner.done_ns = 0;
    operation.end_ns = free_at_ns_;
    Store(context.scheduled, context.scheduled + 1);
  }

  const int64_t slice_ns_;
  const int64_t switch_ns_;
  Communicators& communicators_;
  std::vector<Runner> runners_;
  int64_t free_at_ns_ = 0;
  int64_t turn_left_ns_ = 0;
};

// Ranks on different GPUs depend on each other, so the GPUs move on together in small steps.
class Gpus {
 public:
  Gpus(int count, int64_t slice_ns, int64_t switch_ns) : schedulers_(count, {slice_ns, switch_ns, communicators_}) {}

  Scheduler& operator[](int gpu) { return schedulers_[gpu]; }

  void Leave(const SharedContext& context) {
    schedulers_[context.gpu].Leave(context);
    communicators_.Leave(context);
  }

  void Advance(int64_t now_ns) {
    if (schedulers_.size() == 1 || now_ns_ == 0) now_ns_ = now_ns;
    do {
      now_ns_ = std::min(now_ns, now_ns_ + kExchangeStepNs);
      for (Scheduler& scheduler : schedulers_) scheduler.Advance(now_ns_);
    } while (now_ns_ < now_ns);
  }

 private:
  Communicators communicators_;
  std::vector<Scheduler> schedulers_;
  int64_t now_ns_ = 0;
};

}  // namespace gpu_double
