// The channel: one file for each job, which the hooks in its processes map and the daemon reads and writes.
// Running jobs outlive upgrades of the daemon, so any change to this layout needs a new kChannelVersion.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace fairwarp {

constexpr uint32_t kChannelMagic = 0x50525746;  // "FWRP"
constexpr uint32_t kChannelVersion = 2;
// Version 2 gave meanings to bytes that were padding, and so zero, in version 1, and added Collectives at the end.
// A channel of version 1 is therefore read as it is.
constexpr bool IsKnownChannelVersion(uint32_t version) { return version >= 1 && version <= kChannelVersion; }
constexpr char kChannelVariable[] = "FAIRWARP_CHANNEL";
constexpr char kChannelFile[] = "channel";
constexpr char kProgressFile[] = "progress";

// A GPU is named by its position in Header::gpus, which lists every GPU of the machine.
// These sizes fix the layout. The masks of GPUs have 32 bits, and a ring holds far more spans than a process reports
// between two of the daemon's reads.
constexpr int kMaxGpus = 16;
constexpr int kNoGpu = -1;
constexpr int kMaxProcesses = 128;
constexpr int kSpanRingSize = 1024;
constexpr int kKernelTableSize = 128;

// Times are nanoseconds on CLOCK_MONOTONIC.
constexpr int64_t kMicrosecond = 1000;
constexpr int64_t kMillisecond = 1000 * kMicrosecond;
constexpr int64_t kSecond = 1000 * kMillisecond;
// How long one heartbeat keeps the controls in force. A held job notices the end within 0.1 s more, which keeps the
// promise that every job runs free within two seconds of the daemon's death.
constexpr int64_t kControlLifeNs = 1800 * kMillisecond;
// The daemon waits at least this long for spans before it settles who used a GPU, and charges become final. A hook
// reports every 20 ms or sooner, so this leaves room for one late report.
constexpr int64_t kSettleDelayNs = 50 * kMillisecond;
// The driver is thought to run each context on a shared GPU for this long. NVIDIA does not say, so the daemon starts
// from this figure and measures the real one.
constexpr int64_t kTimeSliceNs = 2 * kMillisecond;
// A collective's span may be nearly all spinning. Until its peers' spans show how much was, at most this much of it is
// counted as work.
constexpr int64_t kLongestCollectiveNs = 10 * kMillisecond;

// The units in which a job's rate can be counted, from the least telling to the most. Only the most telling kind that
// the job has reported is paced.
enum UnitKind : uint32_t { kLaunches, kProgress, kFrames, kUnitKinds };

struct GpuUuid {
  uint8_t bytes[16];
};

// Written once, before the job starts.
struct Header {
  uint32_t magic;
  uint32_t version;
  uint32_t gpu_count;
  int32_t first_gpu;         // The first that the job was given, or kNoGpu.
  int64_t memory_cap_bytes;  // On each GPU; 0 for none.
  GpuUuid gpus[kMaxGpus];
};

// Whether a job's GPU memory is to move. With no order, it stays wherever it is.
enum class SwapOrder : uint32_t { kNone, kLeave, kReturn };

// Where one process's GPU memory is. src/host/gpu/swap.ts has the same list.
enum class SwapState : uint32_t {
  kUnused,  // The process has not used a GPU, or its hook is older than swapping.
  kResident,
  kLeaving,
  kAway,
  kWanted,  // It is away, and a thread is waiting for it.
  kReturning,
  // With the rest it is on the card, and cannot leave.
  kOldDriver,
  kManagedMemory,
  kSharedMemory,
  kCollectives,
  kFailed,
};

// Written by the daemon. Only the swap order counts after `valid_until_ns`.
struct alignas(64) Control {
  uint32_t held_gpus;       // A bit for each GPU on which the job must submit nothing. Also a futex.
  uint32_t contended_gpus;  // A bit for each GPU on which the job should keep its queue short.
  int64_t valid_until_ns;
  int64_t sleep_ns;
  int64_t interval_ns;
  uint32_t barred_gpus = 0;  // A bit for each GPU that another job has to itself.
  uint32_t traced_gpus = 0;  // A bit for each GPU on which every kernel must be timed, and not just a sample.
  SwapOrder swap_order = SwapOrder::kNone;
};

// Sums over all the job's processes, past and present.
struct alignas(64) Totals {
  int64_t units[kUnitKinds];
  int64_t slept_ns;
  int64_t last_unit_at_ns;
  int64_t spin_ns;
  int64_t kernel_count;
  int64_t kernel_ns;
  int64_t copied_bytes;
  uint32_t slots_used;  // No slot at or past this index has ever been taken.
  uint32_t processes_without_slot;
  uint32_t cap_not_honoured;  // The driver ignores the hook's refusals.
  uint32_t asked_gpus;        // A bit for each GPU that the job has tried to use while barred from it.
  int64_t busy_ns[kMaxGpus];  // The sum of its spans, which is charged for any time when no daemon was running.
  int64_t untraced_count;     // The part of `kernel_count` whose time is an estimate.
  uint32_t has_collectives;
};

// Written by the supervisor, which does not map the file.
struct alignas(64) ProgressTotals {
  int64_t micro_units;
  int64_t slept_ns;
};

// The daemon's own totals, left for its successor.
struct alignas(64) SavedUsage {
  int64_t used_ns[kMaxGpus];
  int64_t waited_ns[kMaxGpus];
  int64_t busy_ns[kMaxGpus];  // Totals::busy_ns at the time.
};

enum class Meter : uint32_t {
  kMetered,
  // With these the job is shown as degraded, and is paced on estimates.
  kRecordsLost,
  kRecordsUntimed,
  kUnknownLaunchCall,
  // With these it is shown as unmetered, and is not paced.
  kNoRecords,
  kUnknownGpu,
  kNoCupti,
  kCuptiTaken,
  kCuptiRefused,
  kCuptiDetached,
  kHookFault,
};
constexpr bool IsUnmetered(Meter meter) { return meter >= Meter::kNoRecords; }

// One process's state on one GPU.
struct ProcessGpu {
  int64_t pending_since_ns;  // Work since then has not been reported yet; 0 when all has.
  int64_t pending_ns;        // How long that work is expected to take.
  int64_t memory_bytes;
  int64_t held_threads;
};

// A process owns a slot for as long as it holds an open-file lock on the slot's first byte.
struct alignas(64) ProcessSlot {
  int32_t pid;
  Meter meter;
  uint64_t spans_written;
  int64_t updated_at_ns;  // Falls behind when the process is stopped or dead.
  char meter_detail[64];
  ProcessGpu gpus[kMaxGpus];
  uint32_t finished_gpus;    // A bit for each GPU whose pending work has all ended, and lacks only its records.
  uint32_t collective_gpus;  // A bit for each GPU whose pending work includes a collective.
  SwapState swap_state;
  int32_t swap_error;  // The driver's code for the last checkpoint call that failed, or 0.
};

// A span is a stretch of time in which a process had work on a GPU. The driver gives contexts time slices, so a span
// may include other processes' slices, and only the daemon sees them all. Its kind says what went on in the part of it
// that is not `certain_ns`.
enum class SpanKind : uint32_t {
  kShortKernels,  // The rest is idle gaps between them.
  kWaiting,       // Work was ready but had not begun.
  kQueued,        // Only version 1 reports this. It is taken as kWaiting.
  kLeftover,      // Only version 1 reports this. It is taken as kLongKernel.
  kLongKernel,    // It may have been interrupted, so it had only some of the time slices.
  kCollective,    // A kernel that first spins until the job's other ranks have started theirs.
  kSpinning,      // That spinning, once the daemon has found it. It takes time slices, but is not charged.
};

struct Span {
  int64_t start_ns;
  int64_t end_ns;
  int64_t certain_ns;  // Time for which this process certainly had the GPU.
  SpanKind kind;
  int32_t gpu;
};

struct KernelRow {
  uint64_t name_hash;  // 0 while the row is free.
  int64_t count;
  int64_t total_ns;
  char name[232];
};

using CollectiveCounts = std::array<int64_t, kMaxGpus>;

// How many collectives the job has launched on each GPU. Holding a rank that is behind its peers would leave them
// spinning, so a hold takes effect only once `launched` has reached `allowed`.
struct alignas(64) Collectives {
  CollectiveCounts launched;
  CollectiveCounts allowed;  // Written by the daemon.
};

// All that the daemon needs of a job that uses no GPU, in one read.
struct Summary {
  Header header;
  Control control;
  Totals totals;
  ProgressTotals progress;
  SavedUsage saved;
};

struct ChannelLayout {
  Summary summary;
  ProcessSlot slots[kMaxProcesses];
  KernelRow kernels[kKernelTableSize];
  Span spans[kMaxProcesses][kSpanRingSize];
  Collectives collectives;
};

constexpr size_t ChannelBytes(uint32_t version) {
  return version == 1 ? offsetof(ChannelLayout, collectives) : sizeof(ChannelLayout);
}
constexpr size_t SlotOffset(int slot) { return offsetof(ChannelLayout, slots) + slot * sizeof(ProcessSlot); }
constexpr size_t RingOffset(int slot) { return offsetof(ChannelLayout, spans) + slot * sizeof(Span) * kSpanRingSize; }

static_assert(ChannelBytes(1) == 4310080 && ChannelBytes(2) == 4310336, "a changed layout needs a new kChannelVersion");

}  // namespace fairwarp
