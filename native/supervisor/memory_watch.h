#pragma once

#include <cstdint>

namespace fairwarp {

// Holds the job to its memory limit where the kernel cannot. While a daemon is sampling the job anyway, the watch
// sleeps until that daemon sees a reason to look.
class MemoryWatch {
 public:
  MemoryWatch(int64_t limit_bytes, double now)
      : limit_bytes_(limit_bytes), started_at_(now), next_check_at_(now + 0.1) {}

  // When to call Exceeded next. Infinite if there is no need.
  double DueAt(bool daemon_is_sampling) const;
  void RequestCheck() { requested_ = true; }
  bool Exceeded(double now);
  int64_t peak_bytes() const { return peak_bytes_; }

 private:
  const int64_t limit_bytes_;
  const double started_at_;
  double next_check_at_;
  bool requested_ = false;
  bool was_over_ = false;
  int64_t peak_bytes_ = 0;
};

}  // namespace fairwarp
