// The daemon's end of a channel. The job can write anything to the file or cut it short, so it is read with pread,
// which cannot raise SIGBUS, and nothing read from it is trusted.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "channel/layout.h"
#include "common/fd.h"

namespace fairwarp {

class ChannelFile {
 public:
  // Throws std::system_error. An owner of -1 leaves the file to the daemon's user.
  static std::unique_ptr<ChannelFile> Create(const std::string& path, const Header& header, uid_t uid, gid_t gid);
  // Null if there is no channel of a known version.
  static std::unique_ptr<ChannelFile> Open(const std::string& path);

  explicit ChannelFile(Fd fd) : fd_(std::move(fd)) {}
  ~ChannelFile();

  // What cannot be read comes back as zeros.
  Summary ReadSummary() const;
  std::vector<ProcessSlot> ReadSlots(const Summary& summary) const;
  std::vector<KernelRow> ReadKernels() const;
  Collectives ReadCollectives() const;
  bool IsAlive(int slot) const;

  // Visits the valid spans that `slot` has added since the last call.
  void ReadSpans(int slot, uint64_t written, int64_t now_ns, const std::function<void(const Span&)>& visit);
  void SkipSpans(int slot, uint64_t written);

  // Also wakes the threads that it stops holding.
  void WriteControl(const Control& control);
  const Control& control() const { return control_; }
  void WriteAllowedCollectives(const CollectiveCounts& allowed);
  void WriteSaved(const SavedUsage& saved) const;

 private:
  template <typename T>
  std::vector<T> Read(size_t offset, size_t count) const;
  void Write(size_t offset, const void* bytes, size_t size) const;
  void WakeHeldThreads();
  uint64_t& SpansRead(int slot);

  Fd fd_;
  Control control_{};
  CollectiveCounts allowed_{};
  std::vector<uint64_t> spans_read_;
  // Only for the futex's address, and never touched.
  void* mapping_ = nullptr;
};

}  // namespace fairwarp
