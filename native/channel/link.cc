#include "channel/link.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "channel/shared_memory.h"
#include "common/fd.h"

namespace fairwarp {
namespace {

// A waiting thread looks this often at whether the daemon has gone quiet, and shows that its own process is alive.
constexpr int64_t kRecheckNs = 50 * kMillisecond;
// A shorter wait for a card is not mentioned in the job's output. In exclusive compute mode every job waits briefly,
// until the daemon has picked one.
constexpr int64_t kUnremarkedWaitNs = kSecond;
// The kernel overshoots every sleep by about 50 µs, so shorter pauses are saved up.
constexpr int64_t kShortestSleepNs = 500 * kMicrosecond;
// A unit that comes this late does not delay the ones after it, or scheduling jitter would lower the rate.
constexpr int64_t kCatchUpNs = 10 * kMillisecond;

std::mutex opening;
std::atomic<bool> opened{false};
Link* current = nullptr;

void LeaveParentsLink() {
  // The mapping holds the parent's slot, which must come free when the parent ends.
  if (current) munmap(&current->channel(), sizeof(ChannelLayout));
  current = nullptr;
  opened = false;
  opening.unlock();
}

// The file is sparse, and writing to a mapped hole on a full disk would raise SIGBUS in the job.
bool ReserveDisk(int fd, size_t offset, size_t size) {
  return fallocate(fd, 0, offset, size) == 0 || errno == EOPNOTSUPP;
}

bool IsUsableChannel(int fd) {
  Header header{};
  struct stat file {};
  return pread(fd, &header, sizeof header, 0) == sizeof header && header.magic == kChannelMagic &&
         IsKnownChannelVersion(header.version) && fstat(fd, &file) == 0 &&
         static_cast<size_t>(file.st_size) == ChannelBytes(header.version) && ReserveDisk(fd, 0, RingOffset(0)) &&
         ReserveDisk(fd, file.st_size - sizeof(Collectives), sizeof(Collectives));
}

int TakeSlot(int fd) {
  for (int slot = 0; slot < kMaxProcesses; ++slot) {
    if (LockByte(fd, SlotOffset(slot)))
      return ReserveDisk(fd, RingOffset(slot), sizeof(Span) * kSpanRingSize) ? slot : -1;
  }
  return -1;
}

void ClearGpus(ProcessSlot& slot) {
  for (ProcessGpu& gpu : slot.gpus) {
    for (int64_t* field : {&gpu.pending_since_ns, &gpu.pending_ns, &gpu.memory_bytes, &gpu.held_threads}) {
      Store(*field, 0);
    }
  }
  Store(slot.finished_gpus, 0);
  Store(slot.collective_gpus, 0);
  Store(slot.swap_state, SwapState::kUnused);
  Store(slot.swap_error, 0);
}

constexpr bool IsGpu(int gpu) { return gpu >= 0 && gpu < kMaxGpus; }

}  // namespace

Link* Link::Current() noexcept {
  if (opened.load(std::memory_order_acquire)) return current;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { opening.lock(); }, [] { opening.unlock(); }, LeaveParentsLink);
  const std::lock_guard<std::mutex> lock(opening);
  if (!opened) {
    const char* path = secure_getenv(kChannelVariable);
    current = path ? Open(path) : nullptr;
    opened = true;
  }
  return current;
}

Link* Link::Open(const char* path) noexcept try {
  const KeepErrno keep_errno;
  const Fd file(open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK));
  if (!IsUsableChannel(file.get())) return nullptr;
  // The mapping keeps the file open, and so keeps the slot, even in a program that closes all its descriptors.
  void* memory = mmap(nullptr, sizeof(ChannelLayout), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return nullptr;
  auto& channel = *static_cast<ChannelLayout*>(memory);
  const int slot = TakeSlot(file.get());
  if (slot >= 0) return new Link(channel, slot, path);
  Add(channel.summary.totals.processes_without_slot, 1);
  munmap(memory, sizeof(ChannelLayout));
  return nullptr;
} catch (...) {
  return nullptr;
}

Link::Link(ChannelLayout& channel, int slot_index, const char* path)
    : channel_(channel),
      control_(channel.summary.control),
      slot_(slot_index),
      first_gpu_(IsGpu(channel.summary.header.first_gpu) ? channel.summary.header.first_gpu : kNoGpu),
      is_first_version_(channel.summary.header.version == 1),
      path_(path) {
  ClearGpus(slot());
  SetMeter(Meter::kMetered);
  Store(slot().pid, getpid());
  const uint32_t needed = slot_ + 1;
  for (uint32_t used; (used = Load(totals().slots_used)) < needed;) Replace(totals().slots_used, used, needed);
}

void Link::FinishUnit(UnitKind kind) {
  Add(totals().units[kind], 1);
  if (Load(control_.sleep_ns) <= 0 && Load(control_.interval_ns) <= 0) return;
  const KeepErrno keep_errno;
  SleepAfterUnit(kind);
  WaitForInterval(kind);
}

bool Link::IsPaced(UnitKind kind) const {
  const Summary& summary = channel_.summary;
  const bool has_better_unit = Load(summary.totals.units[kFrames]) > 0 || Load(summary.progress.micro_units) > 0;
  return (kind == kFrames || !has_better_unit) && IsInForce(Load(control_.valid_until_ns), NowNs());
}

void Link::SleepAfterUnit(UnitKind kind) {
  thread_local int64_t owed_ns = 0;
  const int64_t sleep_ns = Load(control_.sleep_ns);
  if (sleep_ns <= 0 || !IsPaced(kind)) return;
  owed_ns = std::max(owed_ns, -kShortestSleepNs) + sleep_ns;
  while (owed_ns >= kShortestSleepNs) {
    const int64_t before_ns = NowNs();
    SleepNs(std::min(owed_ns, kRecheckNs));
    const int64_t slept_ns = NowNs() - before_ns;
    Add(totals().slept_ns, slept_ns);
    owed_ns = IsPaced(kind) && Load(control_.sleep_ns) > 0 ? owed_ns - slept_ns : 0;
  }
}

void Link::WaitForInterval(UnitKind kind) {
  for (int64_t interval_ns; (interval_ns = Load(control_.interval_ns)) > 0 && IsPaced(kind);) {
    const int64_t last_ns = Load(totals().last_unit_at_ns);
    const int64_t now_ns = NowNs();
    const int64_t due_ns = std::clamp<int64_t>(last_ns, 0, now_ns) + interval_ns;
    if (due_ns > now_ns) {
      SleepNs(std::min(due_ns - now_ns, kRecheckNs));
      Add(totals().slept_ns, NowNs() - now_ns);
    } else if (Replace(totals().last_unit_at_ns, last_ns, std::max(due_ns, now_ns - kCatchUpNs))) {
      return;
    }
  }
}

void Link::WaitForTurn(int gpu) {
  if (!IsGpu(gpu)) return;
  uint32_t held = 0;
  const auto is_held = [&] {
    held = Load(control_.held_gpus);
    return (held >> gpu & 1) && !OwesCollective(gpu) && IsInForce(Load(control_.valid_until_ns), NowNs());
  };
  if (!is_held()) return;
  const KeepErrno keep_errno;
  Add(slot().gpus[gpu].held_threads, 1);
  do {
    Store(slot().updated_at_ns, NowNs());
    FutexWait(control_.held_gpus, held, kRecheckNs);
  } while (is_held());
  Add(slot().gpus[gpu].held_threads, -1);
}

bool Link::OwesCollective(int gpu) const {
  const Collectives& collectives = channel_.collectives;
  return !is_first_version_ && Load(collectives.launched[gpu]) < Load(collectives.allowed[gpu]);
}

bool Link::CountCollective(int gpu) {
  if (is_first_version_) return false;
  Add(channel_.collectives.launched[gpu], 1);
  Store(totals().has_collectives, 1);
  return true;
}

bool Link::NeedsTracing(int64_t now_ns) const {
  return is_first_version_ || (Load(control_.traced_gpus) != 0 && IsInForce(Load(control_.valid_until_ns), now_ns));
}

bool Link::IsBarredAnywhere() const { return Load(control_.barred_gpus) != 0; }

void Link::WaitToEnter(int gpu) {
  const auto is_barred = [&] {
    return (Load(control_.barred_gpus) >> gpu & 1) && IsInForce(Load(control_.valid_until_ns), NowNs());
  };
  if (!IsGpu(gpu) || !is_barred()) return;
  const KeepErrno keep_errno;
  bool tells = !(__atomic_fetch_or(&totals().asked_gpus, 1u << gpu, __ATOMIC_SEQ_CST) >> gpu & 1);
  for (const int64_t tell_at_ns = NowNs() + kUnremarkedWaitNs; is_barred(); SleepNs(kRecheckNs)) {
    if (!tells || NowNs() < tell_at_ns) continue;
    dprintf(STDERR_FILENO, "fairwarp: Waiting for GPU %d, which another job or program has to itself.\n", gpu);
    tells = false;
  }
}

SwapOrder Link::swap_order() const { return Load(control_.swap_order); }

bool Link::IsContended(int gpu, int64_t now_ns) const {
  return (Load(control_.contended_gpus) >> gpu & 1) && IsInForce(Load(control_.valid_until_ns), now_ns);
}

bool Link::IsDaemonSilent(int64_t now_ns) const {
  const int64_t valid_until_ns = Load(control_.valid_until_ns);
  return valid_until_ns != 0 && !IsInForce(valid_until_ns, now_ns);
}

void Link::ChargeGpu(int gpu, int64_t duration_ns) {
  if (!IsGpu(gpu) || duration_ns <= 0) return;
  // Time that the daemon has settled cannot be charged, so a long span runs on into the future instead.
  const int64_t now_ns = NowNs();
  const int64_t earliest_ns = now_ns - std::min(duration_ns, kSettleDelayNs / 2);
  const int64_t start_ns = std::clamp(charged_until_ns_, earliest_ns, now_ns + kSettleDelayNs);
  charged_until_ns_ = start_ns + duration_ns;
  ReportSpan({start_ns, charged_until_ns_, 0, SpanKind::kLongKernel, gpu});
}

void Link::ReportSpan(const Span& span) {
  const uint64_t written = Load(slot().spans_written);
  channel_.spans[slot_][written % kSpanRingSize] = span;
  Store(slot().spans_written, written + 1);
  Add(totals().busy_ns[span.gpu], span.kind >= SpanKind::kLeftover ? span.end_ns - span.start_ns : span.certain_ns);
}

int Link::FindGpu(const uint8_t (&uuid)[16]) const {
  const Header& header = channel_.summary.header;
  for (uint32_t gpu = 0; gpu < std::min<uint32_t>(header.gpu_count, kMaxGpus); ++gpu) {
    if (std::memcmp(header.gpus[gpu].bytes, uuid, sizeof uuid) == 0) return gpu;
  }
  return kNoGpu;
}

void Link::SetMeter(Meter meter, std::string_view detail) {
  for (size_t i = 0; i < sizeof slot().meter_detail; ++i)
    Store(slot().meter_detail[i], i < detail.size() ? detail[i] : 0);
  Store(slot().meter, meter);
}

int Link::SlotsUsed() const { return std::min<uint32_t>(Load(channel_.summary.totals.slots_used), kMaxProcesses); }

int64_t Link::JobMemoryBytes(int gpu) const {
  int64_t bytes = 0;
  for (int slot = 0; slot < SlotsUsed(); ++slot) bytes += Load(channel_.slots[slot].gpus[gpu].memory_bytes);
  return bytes;
}

void Link::ForgetDeadProcesses() {
  const KeepErrno keep_errno;
  const Fd file(open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
  for (int slot = 0; slot < SlotsUsed(); ++slot) {
    if (LockByte(file.get(), SlotOffset(slot))) ClearGpus(channel_.slots[slot]);
  }
}

}  // namespace fairwarp
