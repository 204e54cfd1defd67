#pragma once

#include <signal.h>

#include <thread>
#include <utility>

namespace fairwarp {

// Starts a detached thread of the hook's own, to which none of the program's signals is delivered.
template <typename Action>
void StartOwnThread(Action action) {
  struct BlockSignals {
    sigset_t all, before;
    BlockSignals() { sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &before); }
    ~BlockSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } blocked;
  std::thread(std::move(action)).detach();
}

}  // namespace fairwarp
