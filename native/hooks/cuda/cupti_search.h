#pragma once

namespace fairwarp {

// A handle from dlopen, or null. It is the copy that the job has loaded; or the first that loads of those in
// FAIRWARP_CUPTI, if that is set; or the one in the job's Python environment; or one of FAIRWARP_CUPTI_TOOLKITS.
void* OpenCupti();

}  // namespace fairwarp
