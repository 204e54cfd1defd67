// The clock, atomic access and waiting for plain fields in memory that several processes map.
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdint>

#include "channel/layout.h"

namespace fairwarp {

inline int64_t ReadClockNs(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline int64_t NowNs() { return ReadClockNs(CLOCK_MONOTONIC); }

inline timespec ToTimespec(int64_t ns) { return {ns / kSecond, ns % kSecond}; }

// May return early, on a signal.
inline void SleepNs(int64_t ns) {
  const timespec duration = ToTimespec(ns);
  syscall(SYS_nanosleep, &duration, nullptr);  // Unlike the library's, this is not a thread cancellation point.
}

template <typename T>
T Load(const T& field) {
  T value;
  __atomic_load(&field, &value, __ATOMIC_SEQ_CST);
  return value;
}

template <typename T, typename V>
void Store(T& field, V value) {
  T converted = value;
  __atomic_store(&field, &converted, __ATOMIC_RELEASE);
}

// Returns the new value.
template <typename T, typename V>
T Add(T& field, V amount) {
  return __atomic_add_fetch(&field, amount, __ATOMIC_SEQ_CST);
}

template <typename T>
bool Replace(T& field, T expected, T value) {
  return __atomic_compare_exchange_n(&field, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

// Returns when woken, after the timeout, or at once if `word` no longer holds `seen`.
inline void FutexWait(const uint32_t& word, uint32_t seen, int64_t timeout_ns) {
  const timespec timeout = ToTimespec(timeout_ns);
  syscall(SYS_futex, &word, FUTEX_WAIT, seen, &timeout, nullptr, 0);
}

inline void FutexWakeAll(const uint32_t* word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

// The kernel drops an open-file lock when its holder dies, so no lock of ours can outlive a killed process.
inline bool LockByte(int fd, off_t offset) {
  struct flock lock = {F_WRLCK, SEEK_SET, offset, 1, 0};
  return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

// Whether anyone else, through another opening of the file, holds the lock.
inline bool IsByteLocked(int fd, off_t offset) {
  struct flock lock = {F_WRLCK, SEEK_SET, offset, 1, 0};
  return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

// False once the daemon has gone quiet, and for a deadline too distant to have come from it.
inline bool IsInForce(int64_t valid_until_ns, int64_t now_ns) {
  return now_ns < valid_until_ns && valid_until_ns < now_ns + 2 * kControlLifeNs;
}

// A hook runs in the middle of a program that may be about to read errno.
class KeepErrno {
 public:
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace fairwarp
