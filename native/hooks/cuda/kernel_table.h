#pragma once

#include <string>

#include "channel/layout.h"

namespace fairwarp {

struct KernelTotal {
  std::string name;  // As the compiler mangled it.
  int64_t count = 0;
  int64_t total_ns = 0;
};

// Adds to the job's table of costliest kernels. When it is full, a newcomer replaces the cheapest row if it costs
// more. Processes share the table without a lock, so a row that two of them replace at once may be miscounted.
void AddToKernelTable(KernelRow (&rows)[kKernelTableSize], const KernelTotal& kernel);

}  // namespace fairwarp
