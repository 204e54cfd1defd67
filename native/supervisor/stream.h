#pragma once

#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include "supervisor/backlog.h"
#include "supervisor/input.h"
#include "supervisor/job_tree.h"
#include "supervisor/launch.h"
#include "supervisor/stream_link.h"
#include "supervisor/terminal.h"

namespace fairwarp {

// The supervisor's end of a run's stream, which carries input, output, window sizes and signals. It serves one client
// at a time, and keeps the output that this client has not confirmed, so that it can come back and miss nothing.
// src/host/stream/stream-client.ts is the other end.
class Stream {
 public:
  using Events = std::array<pollfd, 4>;

  explicit Stream(const Launch& launch);
  ~Stream();

  // Makes the socket, which only the job's owner can connect to. Returns false with errno set.
  bool Listen();
  // `terminal` is null for a job on pipes.
  void Join(Fd job_input, const Terminal* terminal);
  void set_tree(const JobTree* tree) { tree_ = tree; }

  void Write(FrameKind stream, std::string_view bytes);
  // While this holds, the job's output is left unread. A slow reader thus holds the job back, as in a shell.
  bool IsFull() const;

  Events Awaited() const;
  double DueAt() const { return std::fmin(give_up_at_, next_end_of_file_at_); }
  void OnReady(const Events& events, double now);

  // The run is over, and all its output has been written.
  void Finish(int exit_code);
  // Whether a client is there, or is expected.
  bool HasClient() const { return client_.has_value(); }

 private:
  struct Client {
    // Zero for the foreground client that has yet to come.
    int64_t id = 0;
    // Its connection passes through a daemon, so losing that does not mean that the client has gone.
    bool may_return = true;
    int64_t sent_offset = 0;
    int64_t taken_offset = 0;
    int64_t reported_input_bytes = 0;
    bool told_of_exit = false;
  };

  void HearNewcomer(double now);
  void Welcome(int64_t id, bool may_return, int64_t offset);
  void HearClient(double now);
  void Obey(const Frame& frame, double now);
  void Signal(int64_t signal) const;
  void DropClient();
  void SendWhatIsDue();

  const Launch& launch_;
  const Terminal* terminal_ = nullptr;
  const JobTree* tree_ = nullptr;
  Fd listener_;
  // A connection that has yet to say who it is.
  StreamLink newcomer_;
  StreamLink link_;
  std::optional<Client> client_;
  // The id of the client whose input is being counted. That client may have gone.
  int64_t latest_id_ = 0;
  Backlog backlog_;
  Input input_;
  std::optional<int> exit_code_;
  double give_up_at_ = INFINITY;
  double next_end_of_file_at_ = INFINITY;
};

}  // namespace fairwarp
