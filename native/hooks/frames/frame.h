// What happens around each frame, whichever API presents it.
#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>

#include "channel/link.h"
#include "channel/shared_memory.h"

namespace fairwarp {

// What one thread's frames cost on the GPU. CUPTI does not see graphics, so now and then a frame is timed: it starts
// on an empty queue, and its cost is the wait for the queue to empty again.
class FrameCost {
 public:
  bool is_timing() const { return frames_until_timed_ == 0; }

  // The median of the last three timings, so that a frame which compiled shaders sets no price.
  int64_t nanoseconds() const {
    const auto [a, b, c] = timings_ns_;
    return std::max(std::min(a, b), std::min(std::max(a, b), c));
  }

  void Record(int64_t duration_ns) { timings_ns_[timed_++ % kTimingsKept] = duration_ns; }

  // A timed frame cannot overlap the one before it. That costs little while another job can fill the gap.
  void NextFrame(bool contended) {
    const int period = timed_ < kTimingsKept ? 1 : contended ? kContendedPeriod : kAlonePeriod;
    frames_until_timed_ = (is_timing() ? period : std::min(frames_until_timed_, period)) - 1;
  }

 private:
  static constexpr int kTimingsKept = 3;
  static constexpr int kContendedPeriod = 8;
  static constexpr int kAlonePeriod = 128;

  int64_t timings_ns_[kTimingsKept] = {};
  uint64_t timed_ = 0;
  int frames_until_timed_ = 1;
};

enum class Api { kOpenGl, kVulkan };

// Lives for as long as the call that presents a frame. `drain` waits until the GPU has done all that it was sent.
class Frame {
 public:
  Frame(Api api, void (*drain)(void*), void* queue) : drain_(drain), queue_(queue) {
    if (api == Api::kOpenGl) uses_opengl_ = true;
    // One API may be built on another, and Zink even presents from a second thread.
    const bool is_inner_call = depth_++ > 0 || (api == Api::kVulkan && uses_opengl_);
    link_ = is_inner_call ? nullptr : Link::Current();
    if (!HasGpu() || !cost_.is_timing()) return;
    const int64_t start_ns = NowNs();
    drain_(queue_);
    cost_.Record(NowNs() - start_ns);
  }

  Frame(const Frame&) = delete;

  ~Frame() {
    if (HasGpu()) Charge();
    if (link_) {
      link_->FinishUnit(kFrames);
      link_->WaitForTurn(link_->first_gpu());
    }
    --depth_;
  }

 private:
  bool HasGpu() const { return link_ && link_->first_gpu() != kNoGpu; }

  void Charge() {
    const KeepErrno keep_errno;
    cost_.NextFrame(link_->IsContended(link_->first_gpu(), NowNs()));
    if (cost_.is_timing()) drain_(queue_);
    // Never waited for, since a forked child may inherit it locked.
    const std::unique_lock<std::mutex> lock(charging_, std::try_to_lock);
    if (lock) link_->ChargeGpu(link_->first_gpu(), cost_.nanoseconds());
  }

  static inline std::atomic<bool> uses_opengl_{false};
  static inline std::mutex charging_;
  static inline thread_local int depth_ = 0;
  static inline thread_local FrameCost cost_;

  void (*const drain_)(void*);
  void* const queue_;
  Link* link_;
};

}  // namespace fairwarp
