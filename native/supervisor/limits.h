#pragma once

#include "supervisor/launch.h"

namespace fairwarp {

// These give the calling process the submitter's resource limits and nice value, as far as the kernel allows.
// A root daemon has already cut them down to what the submitter could set.

// Raises hard limits and sets the nice value. Both may need root, so call it before the change of user.
void ClaimAllowances(const Launch& launch);
// Sets the limits exactly. Call it last, so that a low limit cannot hinder the start itself.
void ApplyLimits(const Launch& launch);

}  // namespace fairwarp
