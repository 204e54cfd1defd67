#include "supervisor/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#include <cstdlib>

#include "common/files.h"
#include "common/process_tree.h"

namespace fairwarp {

bool Terminal::Open(WindowSize size, const std::optional<Owner>& owner) {
  master_.Reset(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  char name[64];
  if (!master_ || unlockpt(master_.get()) != 0 || ptsname_r(master_.get(), name, sizeof name) != 0) return false;
  slave_.Reset(open(name, O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios settings;
  if (!slave_ || tcgetattr(slave_.get(), &settings) != 0) return false;
  // Backspace then erases a whole character, and not its last byte.
  settings.c_iflag |= IUTF8;
  Resize(size);
  // Programs such as tmux and gpg open their terminal again by its name.
  return tcsetattr(slave_.get(), TCSANOW, &settings) == 0 && fchmod(slave_.get(), 0600) == 0 &&
         (!owner || fchown(slave_.get(), owner->uid, -1) == 0);
}

Fd Terminal::OwnEnd() const { return Fd(fcntl(master_.get(), F_DUPFD_CLOEXEC, 0)); }
Fd Terminal::JobEnd() const { return Fd(fcntl(slave_.get(), F_DUPFD_CLOEXEC, 0)); }

void Terminal::Resize(WindowSize size) const {
  const winsize window{size.rows, size.columns, 0, 0};
  ioctl(master_.get(), TIOCSWINSZ, &window);
}

void Terminal::TypeEndOfFile() const {
  pollfd unread{slave_.get(), POLLIN, 0};
  termios settings;
  if (poll(&unread, 1, 0) != 0 || tcgetattr(slave_.get(), &settings) != 0) return;
  WriteAll(master_.get(), std::string(1, settings.c_cc[VEOF]));
}

// A shell that controls jobs is known by ignoring the signals with which a terminal stops them.
bool IsIdleShell(pid_t pid) {
  constexpr std::string_view kLabel = "\nSigIgn:";
  constexpr uint64_t kStopSignals = 1 << (SIGTSTP - 1) | 1 << (SIGTTOU - 1);
  const std::string status = ReadFile(ProcPath(pid, "status"));
  const size_t at = status.find(kLabel);
  if (at == std::string::npos) return false;
  const uint64_t ignored = strtoull(status.c_str() + at + kLabel.size(), nullptr, 16);
  return (ignored & kStopSignals) == kStopSignals && DescendantsOf(pid).empty();
}

}  // namespace fairwarp
