// What the hardware check's EGL and Vulkan jobs share. src/check/programs.ts describes their modes.
#pragma once

#include <cstdint>
#include <cstring>

#include "tools/tool.h"

namespace fairwarp {

constexpr int kFrameWidth = 640, kFrameHeight = 360;
// As in a game, the program prepares one frame while the GPU draws the one before.
constexpr int kFramesInFlight = 2;

// Graphics ignore CUDA_VISIBLE_DEVICES, so the job has to find its card by the UUID there.
inline bool IsGivenGpu(const uint8_t* uuid) {
  const char* given = std::getenv("CUDA_VISIBLE_DEVICES");
  std::string text = "GPU";
  for (int byte = 0; byte < 16; ++byte) {
    char digits[3];
    std::snprintf(digits, sizeof digits, "%02x", uuid[byte]);
    text += (byte == 0 || (byte >= 4 && byte <= 10 && byte % 2 == 0) ? "-" : "") + std::string(digits);
  }
  return given && text == given;
}

// A simulated GPU draws nothing, so a rehearsal takes any renderer.
inline bool IsRehearsal() { return std::getenv("FAIRWARP_CHECK_REHEARSAL") != nullptr; }

// A Renderer has name(), and Present(frame, passes), which draws the same work `passes` times.
template <typename Renderer>
int RunRenderer(int argc, char** argv) {
  constexpr double kFrameSeconds = 0.004, kTimedSeconds = 0.1;
  constexpr int kMostPasses = 1 << 14;
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode != "hello" && !(mode == "work" && argc == 4)) Fail("This program is run by `fairwarp gpu-check`.");
  setvbuf(stdout, nullptr, _IOLBF, 0);
  Renderer renderer;
  long frame = 0;
  const auto repeat = [&](double seconds, int passes) {
    return RepeatUnits(seconds, [&](long) { renderer.Present(frame++, passes); });
  };
  if (mode == "work") {
    repeat(std::atof(argv[2]), std::atoi(argv[3]));
  } else {
    // The first frames compile shaders.
    while (frame <= kFramesInFlight) renderer.Present(frame++, 1);
    int passes = 1;
    while (passes < kMostPasses && repeat(kTimedSeconds, passes) > kTimedSeconds / kFrameSeconds) passes *= 2;
    std::printf("{\"version\":\"%s\",\"passes\":%d}\n", renderer.name().c_str(), passes);
  }
  // Frames are still in flight, and the driver's exit handlers do not expect that.
  std::_Exit(0);
}

}  // namespace fairwarp
