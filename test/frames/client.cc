// Presents frames by a chosen route: frame-client glx|egl linked|lookup|dlsym|timed FRAMES. It is also built as a
// plug-in. "timed" takes turns past the hook and through it, and prints the median seconds of a frame each way.
#include <EGL/egl.h>
#include <GL/glx.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

template <typename Function>
Function* Reach(const std::string& route, Function* linked, const char* name, const char* library,
                const char* look_up) {
  if (route == "linked") return linked;
  void* handle = dlopen(library, RTLD_LAZY);
  if (route == "dlsym") return reinterpret_cast<Function*>(dlsym(handle, name));
  return reinterpret_cast<Function* (*)(const char*)>(dlsym(handle, look_up))(name);
}

template <typename Function, typename... Arguments>
bool Time(Function* hooked, const char* name, const char* library, int frames, Arguments... arguments) {
  constexpr int kFramesPerTurn = 20;
  const auto real_dlsym =
      reinterpret_cast<decltype(&dlsym)>(dlvsym(dlopen("libc.so.6", RTLD_LAZY), "dlsym", "GLIBC_2.34"));
  void* bare = real_dlsym ? real_dlsym(dlopen(library, RTLD_LAZY), name) : nullptr;
  Dl_info source{};
  if (!dladdr(bare, &source) || !std::strstr(source.dli_fname, library)) return false;
  std::vector<double> seconds[2];
  for (int turn = 0; turn < frames / kFramesPerTurn; ++turn) {
    Function* swap = turn % 2 ? hooked : reinterpret_cast<Function*>(bare);
    const auto began = std::chrono::steady_clock::now();
    for (int frame = 0; frame < kFramesPerTurn; ++frame) swap(arguments...);
    seconds[turn % 2].push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
  }
  for (std::vector<double>& each : seconds) {
    std::sort(each.begin(), each.end());
    std::printf("%g\n", each.at(each.size() / 2) / kFramesPerTurn);
  }
  return true;
}

bool PresentByGlx(Display* display, const std::string& route, int frames) {
  int wanted[] = {GLX_RGBA, GLX_DOUBLEBUFFER, None};
  XVisualInfo* visual = glXChooseVisual(display, DefaultScreen(display), wanted);
  if (!visual) return false;
  XSetWindowAttributes attributes{};
  attributes.colormap = XCreateColormap(display, DefaultRootWindow(display), visual->visual, AllocNone);
  const Window window = XCreateWindow(display, DefaultRootWindow(display), 0, 0, 16, 16, 0, visual->depth, InputOutput,
                                      visual->visual, CWColormap | CWBorderPixel, &attributes);
  if (!glXMakeCurrent(display, window, glXCreateContext(display, visual, nullptr, True))) return false;
  if (route == "timed") return Time(glXSwapBuffers, "glXSwapBuffers", "libGLX.so.0", frames, display, window);
  const auto swap = Reach(route, glXSwapBuffers, "glXSwapBuffers", "libGL.so.1", "glXGetProcAddressARB");
  for (int frame = 0; frame < frames; ++frame) swap(display, window);
  return true;
}

bool PresentByEgl(Display* native, const std::string& route, int frames) {
  const EGLDisplay display = eglGetDisplay(reinterpret_cast<EGLNativeDisplayType>(native));
  const EGLint wanted[] = {EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_ES2_BIT, EGL_NONE};
  const EGLint version[] = {EGL_CONTEXT_CLIENT_VERSION, 2, EGL_NONE};
  const EGLint size[] = {EGL_WIDTH, 16, EGL_HEIGHT, 16, EGL_NONE};
  EGLConfig config;
  EGLint configs;
  if (!eglInitialize(display, nullptr, nullptr) || !eglChooseConfig(display, wanted, &config, 1, &configs))
    return false;
  const EGLSurface surface = eglCreatePbufferSurface(display, config, size);
  bool ok = eglMakeCurrent(display, surface, surface, eglCreateContext(display, config, EGL_NO_CONTEXT, version));
  if (route == "timed") return ok && Time(eglSwapBuffers, "eglSwapBuffers", "libEGL.so.1", frames, display, surface);
  const auto swap = Reach(route, eglSwapBuffers, "eglSwapBuffers", "libEGL.so.1", "eglGetProcAddress");
  for (int frame = 0; frame < frames; ++frame) ok = ok && swap(display, surface);
  return ok;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int Present(const char* api, const char* route, int frames) {
  Display* display = XOpenDisplay(nullptr);
  return display && (std::string(api) == "glx" ? PresentByGlx : PresentByEgl)(display, route, frames) ? 0 : 1;
}

// RTLD_DEFAULT finds a plug-in's own symbols only when the caller is that plug-in.
extern "C" [[gnu::visibility("default")]] int FindsItself() { return dlsym(RTLD_DEFAULT, "Present") != nullptr; }

int main(int argc, char** argv) { return argc == 4 ? Present(argv[1], argv[2], std::atoi(argv[3])) : 2; }
