#pragma once

#include <array>
#include <cmath>
#include <optional>

#include "supervisor/launch.h"
#include "supervisor/log.h"
#include "supervisor/output.h"
#include "supervisor/stream.h"
#include "supervisor/terminal.h"

namespace fairwarp {

// What becomes the job's descriptors 0, 1 and 2.
using StandardStreams = std::array<Fd, 3>;

// All that lies behind a job's standard streams: its pipes or its terminal, its log, and the stream to its client.
class JobIo {
 public:
  // The caller polls these beside its own.
  static constexpr size_t kEventCount = 2 + std::tuple_size_v<Stream::Events>;

  explicit JobIo(const Launch& launch);

  // Returns nothing, with errno set, on failure.
  std::optional<StandardStreams> Open();
  void set_tree(const JobTree* tree);
  // The job has been told to end. An interactive shell ignores that, so it is hung up on once its commands have gone.
  void OnTerminating();

  void Await(pollfd* events) const;
  double DueAt() const { return std::fmin(stream_.DueAt(), next_shell_check_at_); }
  void OnReady(const pollfd* events, double now);

  // Logs what the job left unread in its pipes or terminal, whether or not the client is keeping up.
  void Drain();
  // Stays until the client has all the output and the status, or is given up on.
  void Finish(int exit_code);

 private:
  const Launch& launch_;
  Log log_;
  std::optional<Terminal> terminal_;
  Stream stream_;
  Output stdout_;
  Output stderr_;
  const JobTree* tree_ = nullptr;
  double next_shell_check_at_ = INFINITY;
};

}  // namespace fairwarp
