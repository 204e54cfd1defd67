#pragma once

namespace fairwarp {

// In a run's folder: a FIFO through which the daemon asks the supervisor to hold the job back, one byte a request.
// The supervisors of release 0.1 make none, and the daemon stops their jobs with signals itself.
constexpr char kHoldRequestsFile[] = "hold.v1";
constexpr char kHoldRequest = 'h';
constexpr char kReleaseRequest = 'r';

}  // namespace fairwarp
