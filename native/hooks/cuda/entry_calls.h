// Keeps a job off a GPU that another job has to itself. The job waits where it would have made its context, so it
// holds none of that card's memory meanwhile, and a program that only counts the devices does not wait at all.
#pragma once

#include "hooks/cuda/hook.h"

namespace fairwarp {

// The calls that make a context, by name.
Handler FindEntryHandler(std::string_view name);

// For any other call: a job may have made its context just before the card was taken, or in a way that CUPTI hides.
void WaitIfBarred(Hook& hook, const CUpti_CallbackData& call);

}  // namespace fairwarp
