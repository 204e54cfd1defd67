#include "addon/arbiter/load_correction.h"
#include "check.h"
#include "virtual_gpu.h"

namespace fairwarp::test {
namespace {

Workload Traced(Workload workload, int sync_every = 1) {
  workload.tracing_cost = 0.1;
  workload.sync_every = sync_every;
  return workload;
}

}  // namespace

TEST(AJobAloneLosesUnderAHundredthToTracing) {
  for (const int sync_every : {1, 0}) {
    for (const Workload& workload : {Workload{100 * kMicrosecond, 200}, Workload{20 * kMillisecond, 2}}) {
      VirtualGpu gpu;
      gpu.Add(Traced(workload, sync_every), {1});
      gpu.Run(10 * kSecond);
      CHECK(gpu.WorkFraction(0) > 0.99);
      CHECK_NEAR(gpu.ChargedFraction(0), 1, 0.02);
      CHECK(gpu.FlushesPerSecond(0) < (sync_every ? 4 : 12));
      CHECK(gpu.QueuedSeconds(0) < 1.5);
      CHECK(gpu.FirstMeter() == Meter::kMetered);
    }
  }
}

TEST(TheTimeOfAnUntracedJobThatPausesIsEstimated) {
  VirtualGpu gpu;
  gpu.Add(Traced({600 * kMicrosecond, 20, 1, 20 * kMillisecond, Lengths::kLayers}), {1});
  gpu.Run(5 * kSecond);
  CHECK_NEAR(gpu.ChargedFraction(0), gpu.TrueFraction(0), 0.02);
}

TEST(NvmlCorrectsAnEstimateThatIsSteadilyWrong) {
  LoadCorrection correction;
  double before_ns = 0;
  for (int second = 1; second <= 8; ++second) {
    const double charged_ns = 0.55 * second * kSecond;
    const double added_ns = correction.Apply(charged_ns, second < 8, second * kSecond) - before_ns;
    before_ns += added_ns;
    CHECK_NEAR(added_ns / kSecond, second > 4 && second < 8 ? 0.5 : 0.55, 0.001);
    correction.NoteLoad(second == 5 ? 1 : 0.5, charged_ns, second * kSecond);
  }
}

TEST(LostRecordsDoNotSlowAJobAlone) {
  Workload workload = Traced({5 * kMillisecond}, 0);
  workload.lost_fraction = 0.5;
  VirtualGpu gpu;
  gpu.Add(workload, {1});
  gpu.Run(2 * kSecond);
  gpu.Run(5 * kSecond);
  CHECK_NEAR(gpu.TrueFraction(0), 1, 0.01);
}

TEST(ANewcomerSoonHasItsShareFromAnUntracedJobThatNeverWaits) {
  VirtualGpu gpu;
  gpu.Add(Traced({20 * kMillisecond}, 0), {1});
  gpu.Run(5 * kSecond);
  gpu.Add(Traced({100 * kMicrosecond, 200}), {3});
  gpu.Run(4 * kSecond);
  gpu.Run(2 * kSecond);
  CHECK_NEAR(gpu.TrueFraction(1), 0.75, 0.03);
  CHECK(gpu.FlushesPerSecond(0) < 65);
}

}  // namespace fairwarp::test
