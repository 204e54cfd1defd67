#include "supervisor/child.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>

#include "common/descriptors.h"
#include "common/files.h"
#include "supervisor/limits.h"
#include "supervisor/run_files.h"

namespace fairwarp {
namespace {

// Shortened, so that a failure always fits the space reserved for the exit record.
std::string Named(const std::string& name) {
  constexpr size_t kLongestName = 400;
  return '"' + name.substr(0, kLongestName) + (name.size() > kLongestName ? "...\"" : "\"");
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

bool BecomeOwner(const Owner& owner) {
  if (geteuid() != 0 && geteuid() == owner.uid) return true;
  const passwd* user = getpwuid(owner.uid);
  const int groups_set = user ? initgroups(user->pw_name, owner.gid) : setgroups(1, &owner.gid);
  return groups_set == 0 && setgid(owner.gid) == 0 && setuid(owner.uid) == 0;
}

void ResetSignals() {
  // The system call, because the C library refuses to touch the two signals that its posix_spawn left ignored.
  const uint64_t default_action[4] = {};
  for (int signal = 1; signal < NSIG; ++signal) syscall(SYS_rt_sigaction, signal, default_action, nullptr, NSIG / 8);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

bool SameFile(int first, int second) {
  struct stat a, b;
  return fstat(first, &a) == 0 && fstat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

// The steps between fork and exec. Each either succeeds or reports why not and exits.
class ChildSetup {
 public:
  ChildSetup(const Launch& launch, const Notes& notes, int report) : launch_(launch), notes_(notes), report_(report) {}

  [[noreturn]] void Run(const JobCgroup& cgroup, pid_t supervisor, const StandardStreams& streams) const {
    launch_.terminal ? setsid() : setpgid(0, 0);
    if (!ClaimRun(launch_, getpid(), getppid()))
      FailWithErrno("Cannot record the start of the job in Fairwarp's state folder");
    if (!cgroup.Enter()) FailWithErrno("Cannot enter the cgroup " + Named(launch_.cgroup_path));
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) dup2(streams[fd].get(), fd);
    if (launch_.terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0) FailWithErrno("Cannot take the job's terminal");
    // Otherwise an output path such as /dev/fd/4/x would lead into the supervisor's own folder.
    for (int fd = kLaunchFd; fd < kFirstUnusedFd; ++fd) close(fd);
    ClaimAllowances(launch_);
    if (launch_.owner) DropPrivileges(*launch_.owner);
    // After the change of user, which clears it.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor) _exit(kCannotStartStatus);
    ResetSignals();

    umask(launch_.umask);
    if (chdir(launch_.cwd.c_str()) != 0) FailWithErrno("Cannot enter the working folder " + Named(launch_.cwd));
    if (launch_.stdout_path) Redirect(STDOUT_FILENO, *launch_.stdout_path);
    if (launch_.stderr_path) Redirect(STDERR_FILENO, *launch_.stderr_path);
    // Two paths may name one file. The streams must then share an offset, or they would overwrite each other.
    if (SameFile(STDOUT_FILENO, STDERR_FILENO)) dup2(STDOUT_FILENO, STDERR_FILENO);
    notes_.OfferStandardError();
    ApplyLimits(launch_);
    Execute();
  }

 private:
  [[noreturn]] void Fail(const std::string& reason, int status) const {
    WriteAll(report_, reason);
    _exit(status);
  }

  [[noreturn]] void FailWithErrno(const std::string& action) const {
    Fail(action + ": " + strerror(errno) + ".", kCannotStartStatus);
  }

  void DropPrivileges(const Owner& owner) const {
    // Opening /dev/stdout is checked against the owner of the pipe.
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
      struct stat status;
      const bool is_pipe = fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
      if (is_pipe && fchown(fd, owner.uid, owner.gid) != 0) break;
    }
    if (!BecomeOwner(owner)) FailWithErrno("Cannot become user " + std::to_string(owner.uid));
  }

  void Redirect(int stream, const std::string& path) const {
    const int mode = launch_.append_output ? O_APPEND : O_TRUNC;
    // A folder that cannot be made shows when the file is opened.
    for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
      mkdir(path.substr(0, slash).c_str(), 0777);
    }
    const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_NOCTTY | mode, 0666));
    if (!file) FailWithErrno("Cannot open the output file " + Named(path));
    dup2(file.get(), stream);
  }

  [[noreturn]] void Execute() const {
    std::vector<char*> arguments = Pointers(launch_.command);
    std::vector<char*> variables = Pointers(launch_.environment);
    // execvp searches the PATH of `environ`.
    environ = variables.data();
    execvp(arguments[0], arguments.data());

    const std::string& program = launch_.command[0];
    const std::string action = "Cannot run " + Named(program);
    if (errno != ENOENT) FailWithErrno(action);
    if (program.find('/') == std::string::npos) {
      Fail(action + ": not found in the job's PATH. Check the name, or give the program's path.", kNotFoundStatus);
    }
    if (access(program.c_str(), F_OK) != 0) Fail(action + ": not found. Check the path.", kNotFoundStatus);
    Fail(action + ": its interpreter was not found. Check its #! line, and for Windows line endings.", kNotFoundStatus);
  }

  const Launch& launch_;
  const Notes& notes_;
  const int report_;
};

}  // namespace

Child StartChild(const Launch& launch, JobCgroup& cgroup, const Notes& notes, const StandardStreams& streams) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return {};
  Fd report(ends[0]);
  const Fd child_end(ends[1]);
  const pid_t supervisor = getpid();
  const pid_t pid = cgroup.Fork();
  if (pid == 0) ChildSetup(launch, notes, child_end.get()).Run(cgroup, supervisor, streams);
  if (pid < 0) return {};
  // The child makes the same call, so the group exists whichever runs first. With a terminal the child calls setsid
  // instead, which would fail if it already led a group.
  if (!launch.terminal) setpgid(pid, pid);
  return {pid, std::move(report)};
}

}  // namespace fairwarp
