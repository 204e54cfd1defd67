// Reading what CUPTI says of a driver call.
#pragma once

#include <cupti.h>

namespace fairwarp {

template <typename Parameters>
const Parameters& GivenTo(const CUpti_CallbackData& call) {
  return *static_cast<const Parameters*>(call.functionParams);
}

inline bool IsEntry(const CUpti_CallbackData& call) { return call.callbackSite == CUPTI_API_ENTER; }

// Only at the exit. CUPTI does not promise that a change to it is honoured: see memory_cap.h.
inline CUresult& ResultOf(const CUpti_CallbackData& call) { return *static_cast<CUresult*>(call.functionReturnValue); }

inline bool HasSucceeded(const CUpti_CallbackData& call) { return !IsEntry(call) && ResultOf(call) == CUDA_SUCCESS; }

}  // namespace fairwarp
