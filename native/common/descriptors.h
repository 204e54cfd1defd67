#pragma once

namespace fairwarp {

// What a supervisor is handed by the addon. Nothing reaches it through arguments or environment.
enum SupervisorDescriptor : int {
  kLaunchFd = 3,
  kRunDirectoryFd,
  kListenerFd,
  // These three are /dev/null unless the job is attached.
  kAttachedStdinFd,
  kAttachedStdoutFd,
  kAttachedStderrFd,
  kFirstUnusedFd,
};

}  // namespace fairwarp
