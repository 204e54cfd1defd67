// The channels of all running jobs, and the thread that arbitrates the GPUs between calls of the control loop.
#pragma once

#include <array>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "addon/arbiter/load_correction.h"
#include "addon/arbiter/machine_arbiter.h"
#include "addon/channel_file.h"

namespace fairwarp {

struct JobControls {
  std::array<GpuShare, kMaxGpus> shares;
  int64_t sleep_ns = 0;
  int64_t interval_ns = 0;
};

struct ProcessReading {
  ProcessSlot slot;
  bool alive;
};

struct JobReading {
  Summary summary;
  std::vector<GpuUsage> usage;  // For each GPU; empty until a hook has joined.
  std::vector<ProcessReading> processes;
  bool takes_long_turns = false;
};

// Methods throw std::out_of_range for a job that is not in the set.
class ChannelSet {
 public:
  explicit ChannelSet(int gpu_count) : arbiter_(gpu_count) {}
  // Lifts all controls.
  ~ChannelSet();

  int Add(std::unique_ptr<ChannelFile> file);
  JobReading Read(int job);
  std::vector<KernelRow> ReadKernels(int job);
  // They last for kControlLifeNs.
  void SetControls(int job, const JobControls& controls);
  // Keeps the job off the GPUs whose bits are set, for as long.
  void Bar(int job, uint32_t gpus);
  // Unlike the controls, this does not lapse.
  void OrderSwap(int job, SwapOrder order);
  // The fraction of the GPU that NVML has just seen the job use.
  void NoteLoad(int job, int gpu, double load);
  JobReading Remove(int job);

 private:
  struct Job {
    std::unique_ptr<ChannelFile> file;
    bool watched = false;
    int64_t busy_at_ns = 0;
    std::array<GpuUsage, kMaxGpus> unwatched_usage{};
    std::array<LoadCorrection, kMaxGpus> corrections;
  };

  void Watch(int id, Job& job, const Summary& summary);
  JobReading ReadLocked(int id, Job& job);
  void Run();
  void Step(bool all_jobs);
  void Collect(int id, Job& job, int64_t now_ns);
  void Apply(int id, Job& job, int64_t now_ns);

  std::mutex mutex_;
  std::condition_variable wake_;
  std::thread thread_;
  bool closing_ = false;
  MachineArbiter arbiter_;
  std::map<int, Job> jobs_;
  std::vector<int> watched_;
  int next_id_ = 0;
};

}  // namespace fairwarp
