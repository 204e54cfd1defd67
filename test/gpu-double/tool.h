// What the fake driver offers the fake CUPTI, as the real ones share private tables.
#pragma once

#include <cupti.h>

#include <atomic>
#include <memory>

#include "machine.h"

namespace gpu_double {

struct Work {
  enum Kind { kKernel, kGraph, kCopy };
  Kind kind;
  int device;
  uint32_t correlation;
  const char* name;
  uint64_t bytes = 0;
  int64_t start_ns = 0;
  std::atomic<int64_t> end_ns{0};  // 0 until the work has ended and been harvested.
};

class Tool {
 public:
  virtual void OnCall(CUpti_CallbackId id, const CUpti_CallbackData& call) = 0;
  virtual void OnContextEnding(CUcontext context) = 0;
  // Before the work is submitted. Returns the factor by which tracing it slows it down.
  virtual double OnWork(std::shared_ptr<const Work> work) = 0;

 protected:
  ~Tool() = default;
};

void SetTool(Tool* tool);
// Enters a flush in the ledger of each of the process's contexts.
void CountFlush();
// True once the exit handlers have begun to take the driver apart.
bool IsTornDown();
// True while a checkpoint has the process's GPU memory on the host.
bool IsOnHost();
// Gives times to all the work that has ended.
void Harvest();
int DeviceOf(CUcontext context);

// While one exists, this thread is inside a callback and may not call the driver.
struct InsideCallback {
  InsideCallback();
  ~InsideCallback();
};

}  // namespace gpu_double
