// CUPTI and the driver, found at run time so that one build serves CUDA 12 and 13 and shares the job's own CUPTI.
#pragma once

#include <cupti.h>

#include <optional>
#include <string>

namespace fairwarp {

struct Cupti {
  static std::optional<Cupti> Load();

  // On refusal, `holder` names the tool that has CUPTI, where this version can say.
  CUptiResult Subscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback, std::string& holder) const;
  std::string Describe(CUptiResult result) const;

  // Call it only once Subscribe has succeeded. With no driver, one build of CUPTI 13.2 overflows its stack here.
  void ReadVersion();
  // Tracing a graph as a whole can crash on its memcpy and memset nodes before 12.4 Update 1, which has 12.4's number.
  bool MayCrashOnGraphs() const { return version > 0 && version <= 22; }
  // Flushing can crash, and switching tracing off can deadlock, before 13.0 Update 1.
  bool MayFailAtSampleEnd() const { return version > 0 && version < 130001; }

  void* library;
  uint32_t version;  // As cupti_version.h numbers them, or 0 if unknown.
  decltype(&cuptiUnsubscribe) unsubscribe;
  decltype(&cuptiEnableCallback) enable_callback;
  decltype(&cuptiGetCallbackName) get_callback_name;
  decltype(&cuptiGetDeviceId) get_device_id;
  decltype(&cuptiActivityEnable) enable_activity;
  decltype(&cuptiActivityDisable) disable_activity;
  decltype(&cuptiActivityRegisterCallbacks) register_buffers;
  decltype(&cuptiActivityRegisterTimestampCallback) register_clock;
  decltype(&cuptiActivityGetNextRecord) next_record;
  decltype(&cuptiActivityFlushAll) flush;
};

// Never to be called inside a CUPTI callback, where the driver may hang.
struct Driver {
  static std::optional<Driver> Load();

  CUresult (*count_devices)(int*);
  CUresult (*get_uuid)(CUuuid*, CUdevice);
  CUresult (*total_memory)(size_t*, CUdevice);
  CUresult (*set_context)(CUcontext);
  CUresult (*free_memory)(CUdeviceptr);
  CUresult (*release_handle)(CUmemGenericAllocationHandle);
  CUresult (*destroy_array)(CUarray);
  CUresult (*destroy_mipmap)(CUmipmappedArray);
};

}  // namespace fairwarp
