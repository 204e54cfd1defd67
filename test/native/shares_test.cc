#include "check.h"
#include "virtual_gpu.h"

namespace fairwarp::test {
namespace {

constexpr Workload kShort = {100 * kMicrosecond, 200};
constexpr Workload kLong = {20 * kMillisecond};
constexpr Workload kMedium = {5 * kMillisecond, 4};
constexpr GpuShare kUncontrolled = {0};

Workload Times(int processes, Workload workload) { return workload.processes = processes, workload; }

void Settle(VirtualGpu& gpu) {
  gpu.Run(kSecond);
  gpu.Run(3 * kSecond);
}

// Returns how the first job's meter is shown.
Meter CheckShares(const Workload& first, const Workload& second, int64_t slice_ns = kTimeSliceNs,
                  double least_busy = 0.95) {
  Meter meter{};
  for (const double share : {0.25, 0.75, 0.5}) {
    VirtualGpu gpu(slice_ns);
    gpu.Add(first, {share});
    gpu.Add(second, {1 - share});
    Settle(gpu);
    const double busy = gpu.TrueFraction(0) + gpu.TrueFraction(1);
    CHECK_NEAR(gpu.TrueFraction(0) / busy, share, 0.03);
    CHECK(busy > least_busy);
    meter = gpu.FirstMeter();
  }
  return meter;
}

Meter CheckSharesWith(void (*spoil)(Workload&)) {
  Workload first = kShort, second = Times(2, kLong);
  spoil(first);
  spoil(second);
  return CheckShares(first, second);
}

}  // namespace

TEST(UncontrolledGpuFavoursProcessesAndChargesSaySo) {
  VirtualGpu gpu;
  gpu.Add(kShort, kUncontrolled);
  gpu.Add(Times(4, kLong), kUncontrolled);
  Settle(gpu);
  CHECK_NEAR(gpu.TrueFraction(0), 0.2, 0.005);
  for (const int job : {0, 1}) CHECK_NEAR(gpu.ChargedFraction(job), gpu.TrueFraction(job), 0.02);
  CHECK(gpu.ChargedFraction(0) + gpu.ChargedFraction(1) < 1.005);
  CHECK_NEAR(gpu.WaitedFraction(0), 0.8, 0.03);
}

TEST(SharesHoldWhateverTheKernelLength) {
  CHECK(CheckShares(kShort, kLong) == Meter::kMetered);
  CheckShares({1500 * kMicrosecond, 10}, kLong);
  CheckShares({100 * kMicrosecond}, kLong);
}

TEST(AJobThatWaitsAfterEachKernelOfAboutATurnIsNotOvercharged) {
  for (const int64_t kernel_ns : {2100 * kMicrosecond, 2600 * kMicrosecond, 7100 * kMicrosecond}) {
    CheckShares({kernel_ns}, kLong);
    CheckShares({kernel_ns}, {3900 * kMicrosecond});
  }
}

TEST(ThreeJobsThatTakeTurnsGetTheirWeights) {
  VirtualGpu gpu;
  gpu.Add({2600 * kMicrosecond}, {3});
  gpu.Add(kShort, {2});
  gpu.Add(Times(2, kLong), {1});
  Settle(gpu);
  for (const int job : {0, 1, 2}) CHECK_NEAR(gpu.TrueFraction(job), (3 - job) / 6.0, 0.03);
}

TEST(SharesHoldWhateverTheNumberOfProcesses) {
  for (const Workload& workload : {kShort, kMedium, kLong}) CheckShares(workload, Times(4, workload));
  const Workload ending_within_a_turn = {7100 * kMicrosecond};
  CheckShares(ending_within_a_turn, Times(4, ending_within_a_turn));
}

TEST(SharesHoldWhenOneKernelHasManyLengths) {
  for (const Lengths lengths : {Lengths::kLayers, Lengths::kRandom, Lengths::kRarelyLong}) {
    CheckShares({600 * kMicrosecond, 40, 1, 0, lengths}, lengths == Lengths::kRandom ? kShort : kLong);
  }
}

TEST(SharesHoldForAJobThatPausesBetweenKernels) {
  CheckShares({2600 * kMicrosecond, 1, 1, 400 * kMicrosecond}, kLong, kTimeSliceNs, 0.85);
  CheckShares({600 * kMicrosecond, 12, 1, kMillisecond, Lengths::kLayers}, {5 * kMillisecond, 1, 1, kMillisecond},
              kTimeSliceNs, 0.85);
}

// It cannot have all of its half, since the other's kernel is always in the way when it comes back.
TEST(AJobThatIdlesHalfTheTimeLosesNoMoreThanItsRival) {
  VirtualGpu gpu;
  gpu.Add({5 * kMillisecond, 1, 1, 5 * kMillisecond}, {3});
  gpu.Add(kLong, {1});
  Settle(gpu);
  CHECK_NEAR(gpu.TrueFraction(0) / gpu.BusyFraction(), 0.5, 0.03);
  CHECK(gpu.BusyFraction() > 0.75);
}

TEST(TheLengthOfATurnIsMeasured) {
  for (const int64_t slice_ns : {kMillisecond, 6 * kMillisecond})
    CheckShares({7100 * kMicrosecond, 1, 1, 450 * kMicrosecond}, kLong, slice_ns, 0.85);
}

TEST(SharesHoldWhateverTheSlice) {
  for (const int64_t slice_ns : {500 * kMicrosecond, 6 * kMillisecond}) CheckShares(kShort, Times(2, kLong), slice_ns);
}

TEST(LateRecordsKeepShares) {
  CHECK(CheckSharesWith([](Workload& each) { each.late_ns = 200 * kMillisecond; }) == Meter::kMetered);
}

TEST(LostRecordsAreEstimatedAndShown) {
  CHECK(CheckSharesWith([](Workload& each) { each.lost_fraction = 0.3; }) == Meter::kRecordsLost);
}

TEST(UntimedRecordsAreEstimatedAndShown) {
  CHECK(CheckSharesWith([](Workload& each) { each.untimed_fraction = 0.3; }) == Meter::kRecordsUntimed);
  CHECK(CheckSharesWith([](Workload& each) { each.untimed_fraction = 1; }) == Meter::kRecordsUntimed);
}

TEST(NoRecordsAtAllIsUnmetered) {
  VirtualGpu gpu;
  Workload silent = kMedium;
  silent.lost_fraction = 1;
  gpu.Add(silent, {1});
  gpu.Run(2 * kSecond);
  CHECK(gpu.FirstMeter() == Meter::kNoRecords);
}

TEST(OneVeryLongKernelIsChargedAndIsNoLostMeter) {
  VirtualGpu gpu;
  gpu.Add({8 * kSecond}, {1});
  gpu.Run(2 * kSecond);
  gpu.Run(5 * kSecond);
  CHECK(gpu.FirstMeter() == Meter::kMetered);
  CHECK_NEAR(gpu.ChargedFraction(0), 1, 0.02);
}

TEST(WhatALightJobLeavesGoesToTheOther) {
  const Workload light = {kMillisecond, 1, 1, 9 * kMillisecond};
  VirtualGpu gpu;
  gpu.Add(light, {3});
  gpu.Add(kLong, {1});
  Settle(gpu);
  CHECK(gpu.TrueFraction(0) > 0.085);
  CHECK(gpu.TrueFraction(1) > 0.88);
}

TEST(ANewcomerHasItsShareWithinASecond) {
  VirtualGpu gpu;
  gpu.Add(Times(4, kLong), {1});
  gpu.Run(2 * kSecond);
  gpu.Add(kShort, {3});
  gpu.Run(kSecond);
  for (int window = 0; window < 3; ++window) {
    gpu.Run(kSecond);
    CHECK_NEAR(gpu.TrueFraction(1), 0.75, 0.06);
  }
}

TEST(ACeilingHoldsOnAnIdleGpuInEveryHalfSecond) {
  for (const Workload& workload : {kShort, kLong}) {
    VirtualGpu gpu;
    gpu.Add(workload, {1, 0.3});
    gpu.Run(kSecond);
    for (int window = 0; window < 4; ++window) {
      gpu.Run(kSecond / 2);
      CHECK_NEAR(gpu.TrueFraction(0), 0.3, 0.05);
    }
  }
}

TEST(TheDoubleStretchesAPreemptedSpan) {
  const auto contexts = std::make_unique<gpu_double::SharedContext[]>(2);
  gpu_double::Communicators communicators;
  gpu_double::Scheduler scheduler(2000, 10, communicators);
  for (const int index : {0, 1}) {
    contexts[index].queue[contexts[index].submitted++] = {100 + index, {3000}};
    scheduler.Join(contexts[index]);
  }
  scheduler.Advance(50000);
  CHECK(contexts[0].queue[0].start_ns == 110 && contexts[0].queue[0].end_ns == 5130);
  CHECK(contexts[1].queue[0].start_ns == 2120 && contexts[1].queue[0].end_ns == 6140);
  CHECK(contexts[0].busy_ns == 3000 && contexts[1].busy_ns == 3000);
}

}  // namespace fairwarp::test
