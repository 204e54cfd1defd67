#include "addon/channel_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <system_error>

#include "channel/shared_memory.h"

namespace fairwarp {
namespace {

bool IsValid(const Span& span, int64_t now_ns) {
  return span.gpu >= 0 && span.gpu < kMaxGpus && span.kind <= SpanKind::kCollective && span.start_ns > 0 &&
         span.start_ns < span.end_ns && span.end_ns < now_ns + 10 * kSecond && span.certain_ns >= 0 &&
         span.certain_ns <= span.end_ns - span.start_ns;
}

}  // namespace

std::unique_ptr<ChannelFile> ChannelFile::Create(const std::string& path, const Header& header, uid_t uid, gid_t gid) {
  Fd fd(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  const bool made = fd && ftruncate(fd.get(), ChannelBytes(header.version)) == 0 &&
                    pwrite(fd.get(), &header, sizeof header, 0) == sizeof header && fchmod(fd.get(), 0600) == 0 &&
                    fchown(fd.get(), uid, gid) == 0;
  if (!made) throw std::system_error(errno, std::generic_category(), path);
  return std::make_unique<ChannelFile>(std::move(fd));
}

std::unique_ptr<ChannelFile> ChannelFile::Open(const std::string& path) {
  auto file = std::make_unique<ChannelFile>(Fd(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)));
  const Header header = file->ReadSummary().header;
  return header.magic == kChannelMagic && IsKnownChannelVersion(header.version) ? std::move(file) : nullptr;
}

ChannelFile::~ChannelFile() {
  if (mapping_) munmap(mapping_, sizeof(Summary));
}

template <typename T>
std::vector<T> ChannelFile::Read(size_t offset, size_t count) const {
  std::vector<T> items(count);
  if (count > 0 && pread(fd_.get(), items.data(), count * sizeof(T), offset) < 0) items.assign(count, T{});
  return items;
}

// A write that fails leaves the old controls to lapse, which frees the job.
void ChannelFile::Write(size_t offset, const void* bytes, size_t size) const {
  [[maybe_unused]] const ssize_t written = pwrite(fd_.get(), bytes, size, offset);
}

Summary ChannelFile::ReadSummary() const { return Read<Summary>(0, 1)[0]; }

std::vector<ProcessSlot> ChannelFile::ReadSlots(const Summary& summary) const {
  return Read<ProcessSlot>(SlotOffset(0), std::min<uint32_t>(summary.totals.slots_used, kMaxProcesses));
}

std::vector<KernelRow> ChannelFile::ReadKernels() const {
  return Read<KernelRow>(offsetof(ChannelLayout, kernels), kKernelTableSize);
}

Collectives ChannelFile::ReadCollectives() const {
  return Read<Collectives>(offsetof(ChannelLayout, collectives), 1)[0];
}

bool ChannelFile::IsAlive(int slot) const { return IsByteLocked(fd_.get(), SlotOffset(slot)); }

uint64_t& ChannelFile::SpansRead(int slot) {
  spans_read_.resize(std::max<size_t>(spans_read_.size(), slot + 1));
  return spans_read_[slot];
}

void ChannelFile::SkipSpans(int slot, uint64_t written) { SpansRead(slot) = written; }

void ChannelFile::ReadSpans(int slot, uint64_t written, int64_t now_ns, const std::function<void(const Span&)>& visit) {
  uint64_t unread = std::min<uint64_t>(written - std::exchange(SpansRead(slot), written), kSpanRingSize);
  while (unread > 0) {
    const size_t first = (written - unread) % kSpanRingSize;
    const size_t count = std::min<uint64_t>(unread, kSpanRingSize - first);
    for (const Span& span : Read<Span>(RingOffset(slot) + first * sizeof(Span), count)) {
      if (IsValid(span, now_ns)) visit(span);
    }
    unread -= count;
  }
}

void ChannelFile::WriteControl(const Control& control) {
  const bool releases = (control_.held_gpus & ~control.held_gpus) != 0;
  control_ = control;
  Write(offsetof(Summary, control), &control, sizeof control);
  if (releases) WakeHeldThreads();
}

void ChannelFile::WriteAllowedCollectives(const CollectiveCounts& allowed) {
  if (std::exchange(allowed_, allowed) == allowed) return;
  Write(offsetof(ChannelLayout, collectives.allowed), allowed.data(), sizeof allowed);
  WakeHeldThreads();
}

void ChannelFile::WakeHeldThreads() {
  if (!mapping_) mapping_ = mmap(nullptr, sizeof(Summary), PROT_READ, MAP_SHARED, fd_.get(), 0);
  if (mapping_ == MAP_FAILED) mapping_ = nullptr;
  if (mapping_) FutexWakeAll(&static_cast<const Summary*>(mapping_)->control.held_gpus);
}

void ChannelFile::WriteSaved(const SavedUsage& saved) const { Write(offsetof(Summary, saved), &saved, sizeof saved); }

}  // namespace fairwarp
