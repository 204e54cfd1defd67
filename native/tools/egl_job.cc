// The hardware check's OpenGL job. It draws into a pixel buffer through EGL's device platform, with no display.
#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>

#include "tools/renderer.h"

namespace fairwarp {
namespace {

constexpr char kVertexShader[] = R"(#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0); })";

constexpr char kFragmentShader[] = R"(#version 300 es
precision highp float;
out vec4 colour;
void main() {
  vec2 point = gl_FragCoord.xy / 500.0;
  for (int turn = 0; turn < 8; ++turn) point = sin(point.yx * 1.7 + 0.3);
  colour = vec4(point, 0.0, 0.5);
})";

template <typename Function>
Function Find(const char* name) {
  const auto function = reinterpret_cast<Function>(eglGetProcAddress(name));
  if (!function) Fail(std::string("EGL cannot provide ") + name);
  return function;
}

#define GL(Type, function) Find<PFN##Type##PROC>(#function)

void Must(bool succeeded, const char* call) {
  if (!succeeded) Fail(std::string(call) + " failed with EGL error " + std::to_string(eglGetError()));
}

EGLDeviceEXT FindDevice() {
  constexpr EGLint kMostDevices = 64, kDeviceUuid = 0x335C;
  using QueryBytes = EGLBoolean (*)(EGLDeviceEXT, EGLint, EGLint, void*, EGLint*);
  EGLDeviceEXT devices[kMostDevices];
  EGLint count = 0;
  Must(GL(EGLQUERYDEVICESEXT, eglQueryDevicesEXT)(kMostDevices, devices, &count), "eglQueryDevicesEXT");
  if (IsRehearsal() && count > 0) return devices[count - 1];
  for (EGLint index = 0; index < count; ++index) {
    const char* extensions = GL(EGLQUERYDEVICESTRINGEXT, eglQueryDeviceStringEXT)(devices[index], EGL_EXTENSIONS);
    if (!extensions || !std::strstr(extensions, "EGL_EXT_device_persistent_id")) continue;
    uint8_t uuid[16] = {};
    EGLint size = 0;
    Find<QueryBytes>("eglQueryDeviceBinaryEXT")(devices[index], kDeviceUuid, sizeof uuid, uuid, &size);
    if (IsGivenGpu(uuid)) return devices[index];
  }
  Fail("EGL cannot find this GPU. The driver's graphics libraries may not be installed.");
}

class Renderer {
 public:
  Renderer() {
    display_ = GL(EGLGETPLATFORMDISPLAYEXT, eglGetPlatformDisplayEXT)(EGL_PLATFORM_DEVICE_EXT, FindDevice(), nullptr);
    Must(eglInitialize(display_, nullptr, nullptr), "eglInitialize");
    const EGLint wanted[] = {
        EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_ES3_BIT, EGL_RED_SIZE, 8, EGL_NONE};
    const EGLint size[] = {EGL_WIDTH, kFrameWidth, EGL_HEIGHT, kFrameHeight, EGL_NONE};
    const EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
    EGLConfig config;
    EGLint configs = 0;
    Must(eglChooseConfig(display_, wanted, &config, 1, &configs) && configs == 1, "eglChooseConfig");
    surface_ = eglCreatePbufferSurface(display_, config, size);
    const EGLContext context = eglCreateContext(display_, config, EGL_NO_CONTEXT, version);
    Must(surface_ && context && eglMakeCurrent(display_, surface_, surface_, context), "eglMakeCurrent");
    UseShaders();
    // With blending no pass hides another, so the driver cannot leave any out.
    GL(GLENABLE, glEnable)(GL_BLEND);
    GL(GLBLENDFUNC, glBlendFunc)(GL_SRC_ALPHA, GL_ONE_MINUS_SRC_ALPHA);
  }

  std::string name() const { return reinterpret_cast<const char*>(GL(GLGETSTRING, glGetString)(GL_RENDERER)); }

  void Present(long frame, int passes) {
    // Swapping a pixel buffer waits for nothing, so fences keep the queue short.
    GLsync& fence = fences_[frame % kFramesInFlight];
    if (fence) {
      const GLenum result = GL(GLCLIENTWAITSYNC, glClientWaitSync)(fence, GL_SYNC_FLUSH_COMMANDS_BIT, UINT64_MAX);
      if (result == GL_WAIT_FAILED) Fail("glClientWaitSync failed.");
      GL(GLDELETESYNC, glDeleteSync)(fence);
    }
    GL(GLDRAWARRAYSINSTANCED, glDrawArraysInstanced)(GL_TRIANGLES, 0, 3, passes);
    fence = GL(GLFENCESYNC, glFenceSync)(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    GL(GLFLUSH, glFlush)();
    Must(eglSwapBuffers(display_, surface_), "eglSwapBuffers");
  }

 private:
  static void UseShaders() {
    const GLuint program = GL(GLCREATEPROGRAM, glCreateProgram)();
    for (const GLenum stage : {GL_VERTEX_SHADER, GL_FRAGMENT_SHADER}) {
      const GLuint shader = GL(GLCREATESHADER, glCreateShader)(stage);
      const char* source = stage == GL_VERTEX_SHADER ? kVertexShader : kFragmentShader;
      GL(GLSHADERSOURCE, glShaderSource)(shader, 1, &source, nullptr);
      GL(GLCOMPILESHADER, glCompileShader)(shader);
      GL(GLATTACHSHADER, glAttachShader)(program, shader);
    }
    GL(GLLINKPROGRAM, glLinkProgram)(program);
    GL(GLUSEPROGRAM, glUseProgram)(program);
    if (GL(GLGETERROR, glGetError)() != GL_NO_ERROR) Fail("The shaders failed to compile.");
  }

  EGLDisplay display_;
  EGLSurface surface_;
  GLsync fences_[kFramesInFlight] = {};
};

}  // namespace
}  // namespace fairwarp

int main(int argc, char** argv) { return fairwarp::RunRenderer<fairwarp::Renderer>(argc, argv); }
