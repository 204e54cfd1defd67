// The preloaded hook for GLX and EGL. A program can reach a swap function in three ways: by linking to it, through
// a GetProcAddress function, or through dlsym on a library that it has opened. All three lead to a Frame.
//
// dlsym can be called before any constructor has run, and from inside malloc, so all state here is plain data.
#include <dlfcn.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "hooks/frames/frame.h"

namespace fairwarp {
namespace {

using Dlsym = void*(void*, const char*) noexcept;
using GetProcAddress = void*(const char*);
using GlxSwap = void(void* display, unsigned long drawable);
using GlxSwapAt = int64_t(void* display, unsigned long drawable, int64_t target, int64_t divisor, int64_t remainder);
using EglSwap = unsigned(void* display, void* surface);
using EglSwapDamaged = unsigned(void* display, void* surface, const int32_t* rectangles, int32_t count);

Dlsym* RealDlsym() {
  static std::atomic<void*> real{nullptr};
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (!real) real = dlvsym(RTLD_NEXT, "dlsym", version);
  }
  return reinterpret_cast<Dlsym*>(real.load());
}

// The function that a program linked to `name` would have called without us, or null.
void* FindNext(const char* name) {
  void* found = RealDlsym()(RTLD_NEXT, name);
  // A plug-in, such as a Python module, binds to our symbols even though its own libraries are hidden from RTLD_NEXT.
  for (const char* library : {"libGLX.so.0", "libGL.so.1", "libEGL.so.1"}) {
    void* handle = found ? nullptr : dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (handle) found = RealDlsym()(handle, name);
  }
  return found;
}

template <const char* name>
void* Next() {
  static std::atomic<void*> next{nullptr};
  if (!next) next = FindNext(name);
  return next;
}

constexpr char kGlxSwap[] = "glXSwapBuffers";
constexpr char kGlxSwapAt[] = "glXSwapBuffersMscOML";
constexpr char kGlxLookUp[] = "glXGetProcAddress";
constexpr char kGlxLookUpArb[] = "glXGetProcAddressARB";
constexpr char kEglSwap[] = "eglSwapBuffers";
constexpr char kEglLookUp[] = "eglGetProcAddress";

template <const char* look_up_name>
void Finish(void*) {
  const auto look_up = reinterpret_cast<GetProcAddress*>(Next<look_up_name>());
  if (void* finish = look_up ? look_up("glFinish") : nullptr) reinterpret_cast<void (*)()>(finish)();
}

void* Substitute(const char* name, void* real);

// A hook has a `Call` that takes the real function and then the real function's arguments.
template <const char* look_up_name, typename Signature>
struct Swap;

template <const char* look_up_name, typename Result, typename... Arguments>
struct Swap<look_up_name, Result(Arguments...)> {
  static Result Call(void* real, Arguments... arguments) {
    if (!real) return Result();
    const Frame frame(Api::kOpenGl, Finish<look_up_name>, nullptr);
    return reinterpret_cast<Result (*)(Arguments...)>(real)(arguments...);
  }
};

struct LookUp {
  static void* Call(void* real, const char* name) {
    return real ? Substitute(name, reinterpret_cast<GetProcAddress*>(real)(name)) : nullptr;
  }
};

// A process may hold several versions of a function, such as the system's and ANGLE's, and each needs its own stand-in.
template <auto call>
class StandIns;

template <typename Result, typename... Arguments, Result (*call)(void*, Arguments...)>
class StandIns<call> {
 public:
  static void* For(void* real) { return For(real, std::make_index_sequence<kVersions>()); }

 private:
  static constexpr size_t kVersions = 16;

  template <size_t version>
  static Result StandIn(Arguments... arguments) {
    return call(reals_[version], arguments...);
  }

  template <size_t... versions>
  static void* For(void* real, std::index_sequence<versions...>) {
    void* const stand_ins[] = {reinterpret_cast<void*>(StandIn<versions>)...};
    for (size_t version = 0; version < kVersions; ++version) {
      void* taken = nullptr;
      if (reals_[version].compare_exchange_strong(taken, real) || taken == real) return stand_ins[version];
    }
    return real;
  }

  static inline std::atomic<void*> reals_[kVersions] = {};
};

struct Hooked {
  const char* name;
  void* (*stand_in_for)(void* real);
};

constexpr Hooked kHooked[] = {
    {kGlxSwap, StandIns<Swap<kGlxLookUpArb, GlxSwap>::Call>::For},
    {kGlxSwapAt, StandIns<Swap<kGlxLookUpArb, GlxSwapAt>::Call>::For},
    {kEglSwap, StandIns<Swap<kEglLookUp, EglSwap>::Call>::For},
    {"eglSwapBuffersWithDamageKHR", StandIns<Swap<kEglLookUp, EglSwapDamaged>::Call>::For},
    {"eglSwapBuffersWithDamageEXT", StandIns<Swap<kEglLookUp, EglSwapDamaged>::Call>::For},
    {kGlxLookUp, StandIns<LookUp::Call>::For},
    {kGlxLookUpArb, StandIns<LookUp::Call>::For},
    {kEglLookUp, StandIns<LookUp::Call>::For},
};

const Hooked* FindHooked(const char* name) {
  for (const Hooked& hooked : kHooked) {
    if (name && std::strcmp(name, hooked.name) == 0) return &hooked;
  }
  return nullptr;
}

void* Substitute(const char* name, void* real) {
  const Hooked* hooked = real ? FindHooked(name) : nullptr;
  return hooked ? hooked->stand_in_for(real) : real;
}

bool IsOurs(void* address) {
  Dl_info ours{}, theirs{};
  return dladdr(kHooked, &ours) && dladdr(address, &theirs) && ours.dli_fbase == theirs.dli_fbase;
}

[[gnu::noinline]] void* LookUpHooked(void* handle, const char* name) {
  void* found = RealDlsym()(handle, name);
  if (!IsOurs(found)) return Substitute(name, found);
  // A program that asks whether it has OpenGL must not be told so on the strength of our symbols.
  if (FindNext(name)) return found;
  RealDlsym()(RTLD_NEXT, name);  // Fails, which gives dlerror its message.
  return nullptr;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// The real dlsym takes the scope of RTLD_NEXT and RTLD_DEFAULT from its return address, so it is reached by a tail
// call.
void* dlsym(void* handle, const char* name) noexcept {
  if (handle != RTLD_NEXT && FindHooked(name)) return LookUpHooked(handle, name);
  return RealDlsym()(handle, name);
}

void glXSwapBuffers(void* display, unsigned long drawable) {
  Swap<kGlxLookUpArb, GlxSwap>::Call(Next<kGlxSwap>(), display, drawable);
}

int64_t glXSwapBuffersMscOML(void* display, unsigned long drawable, int64_t target, int64_t divisor,
                             int64_t remainder) {
  return Swap<kGlxLookUpArb, GlxSwapAt>::Call(Next<kGlxSwapAt>(), display, drawable, target, divisor, remainder);
}

unsigned eglSwapBuffers(void* display, void* surface) {
  return Swap<kEglLookUp, EglSwap>::Call(Next<kEglSwap>(), display, surface);
}

void* glXGetProcAddress(const char* name) { return LookUp::Call(Next<kGlxLookUp>(), name); }
void* glXGetProcAddressARB(const char* name) { return LookUp::Call(Next<kGlxLookUpArb>(), name); }
void* eglGetProcAddress(const char* name) { return LookUp::Call(Next<kEglLookUp>(), name); }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace fairwarp
