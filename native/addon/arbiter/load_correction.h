// Corrects an untraced job's estimated time on one GPU by the load that NVML sees. The hook's estimate follows the job
// at once, but its kernels' lengths were measured under tracing. NVML has no such bias, but is late and coarse.
#pragma once

#include <algorithm>
#include <array>

#include "channel/layout.h"

namespace fairwarp {

class LoadCorrection {
 public:
  // `charged_ns` is the arbiter's total for the job. Returns the corrected total.
  double Apply(double charged_ns, bool estimated, int64_t now_ns) {
    const double added_ns = charged_ns - applied_.charged_ns, elapsed_ns = now_ns - applied_.at_ns;
    if (estimated && added_ns > 0)
      correction_ns_ += std::min(added_ns * Factor(), std::max(added_ns, elapsed_ns)) - added_ns;
    applied_ = {charged_ns, now_ns};
    return charged_ns + correction_ns_;
  }

  void NoteLoad(double load, double charged_ns, int64_t now_ns) {
    const double charged_load = (charged_ns - noted_.charged_ns) / (now_ns - noted_.at_ns);
    if (noted_.at_ns > 0 && charged_load > kLeastLoad && load > kLeastLoad)
      ratios_[notes_++ % ratios_.size()] = std::clamp(load / charged_load, 1 / kMostFactor, kMostFactor);
    noted_ = {charged_ns, now_ns};
  }

 private:
  // NVML counts in whole percent, so a smaller load would be out by more than a tenth.
  static constexpr double kLeastLoad = 0.05;
  // A greater difference means that NVML's sample has missed the job's rhythm.
  static constexpr double kMostFactor = 4;

  struct Total {
    double charged_ns = 0;
    int64_t at_ns = 0;
  };

  // The median, since the two disagree in any second in which the job changes pace.
  double Factor() const {
    auto sorted = ratios_;
    std::sort(sorted.begin(), sorted.end());
    return sorted[sorted.size() / 2];
  }

  Total applied_, noted_;
  // NVML is read once a second, so a median of five ignores two odd seconds and follows a change within three.
  std::array<double, 5> ratios_ = {1, 1, 1, 1, 1};
  size_t notes_ = 0;
  double correction_ns_ = 0;
};

}  // namespace fairwarp
