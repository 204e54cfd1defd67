#include "supervisor/limits.h"

#include <sys/resource.h>

#include <algorithm>

namespace fairwarp {

void ClaimAllowances(const Launch& launch) {
  if (launch.nice) setpriority(PRIO_PROCESS, 0, *launch.nice);
  for (const ResourceLimit& asked : launch.limits) {
    rlimit limit;
    if (getrlimit(asked.resource, &limit) != 0 || asked.hard <= limit.rlim_max) continue;
    limit.rlim_max = asked.hard;
    setrlimit(asked.resource, &limit);
  }
}

void ApplyLimits(const Launch& launch) {
  for (const ResourceLimit& asked : launch.limits) {
    rlimit limit;
    if (getrlimit(asked.resource, &limit) != 0) continue;
    limit.rlim_max = std::min<rlim_t>(limit.rlim_max, asked.hard);
    limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, asked.soft);
    setrlimit(asked.resource, &limit);
  }
  // This is tried again, because RLIMIT_NICE may only now allow the value.
  if (launch.nice) setpriority(PRIO_PROCESS, 0, *launch.nice);
}

}  // namespace fairwarp
