// Presents frames by a chosen route: frame-client glx|egl linked|lookup|dlsym FRAMES. It is also built as a plug-in.
#include <EGL/egl.h>
#include <GL/glx.h>
#include <dlfcn.h>

#include <cstdlib>
#include <string>

namespace {

template <typename Function>
Function* Reach(const std::string& route, Function* linked, const char* name, const char* library,
                const char* look_up) {
  if (route == "linked") return linked;
  void* handle = dlopen(library, RTLD_LAZY);
  if (route == "dlsym") return reinterpret_cast<Function*>(dlsym(handle, name));
  return reinterpret_cast<Function* (*)(const char*)>(dlsym(handle, look_up))(name);
}

bool PresentByGlx(Display* display, const char* route, int frames) {
  int wanted[] = {GLX_RGBA, GLX_DOUBLEBUFFER, None};
  XVisualInfo* visual = glXChooseVisual(display, DefaultScreen(display), wanted);
  if (!visual) return false;
  XSetWindowAttributes attributes{};
  attributes.colormap = XCreateColormap(display, DefaultRootWindow(display), visual->visual, AllocNone);
  const Window window = XCreateWindow(display, DefaultRootWindow(display), 0, 0, 16, 16, 0, visual->depth, InputOutput,
                                      visual->visual, CWColormap | CWBorderPixel, &attributes);
  if (!glXMakeCurrent(display, window, glXCreateContext(display, visual, nullptr, True))) return false;
  const auto swap = Reach(route, glXSwapBuffers, "glXSwapBuffers", "libGL.so.1", "glXGetProcAddressARB");
  for (int frame = 0; frame < frames; ++frame) swap(display, window);
  return true;
}

bool PresentByEgl(Display* native, const char* route, int frames) {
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
