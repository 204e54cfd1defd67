#pragma once

#include "supervisor/launch.h"

namespace fairwarp {

// These give the calling process the submitter's resource limits and nice value, as far as the kernel allows.
// A root daemon has already cut them down to what the submitter could set.

// Takes what may need root, and so comes before the change of user. It lowers no limit.
void ClaimAllowances(const Launch& launch);
// Comes last, so that a low limit cannot hinder the start itself.
void ApplyLimits(const Launch& launch);

}  // namespace fairwarp
