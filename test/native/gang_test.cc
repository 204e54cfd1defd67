#include "check.h"
#include "virtual_gpu.h"

namespace fairwarp::test {
namespace {

constexpr Workload kRival = {500 * kMicrosecond, 40};

Workload DataParallel() {
  Workload workload = {500 * kMicrosecond, 40, 1, 0, Lengths::kRandom};
  workload.collective_ns = 2 * kMillisecond;
  return workload;
}

Workload TensorParallel() {
  Workload workload = {kMillisecond, 2};
  workload.collective_ns = 300 * kMicrosecond;
  workload.sync_every = 40;
  return workload;
}

void RunSeveralTurns(VirtualGpu& machine) {
  machine.Run(1500 * kMillisecond);
  machine.Run(5 * kSecond);
}

void CheckGang(const Workload& workload, int ranks, double share, double least_busy = 0.9) {
  VirtualGpu machine(kTimeSliceNs, ranks);
  machine.Add(workload, {share}, 0, ranks);
  for (int gpu = 0; gpu < ranks; ++gpu) machine.Add(gpu % 2 ? kRival : Workload{20 * kMillisecond}, {1 - share}, gpu);
  RunSeveralTurns(machine);
  for (int gpu = 0; gpu < ranks; ++gpu) {
    CHECK_NEAR(machine.TrueFraction(0, gpu) / machine.BusyFraction(gpu), share, 0.04);
    CHECK(machine.BusyFraction(gpu) > least_busy);
  }
  CHECK(machine.LongestStallSeconds() < 1);
}

}  // namespace

TEST(TheDoublesCollectiveSpinsUntilItsPeerArrives) {
  const auto contexts = std::make_unique<gpu_double::SharedContext[]>(2);
  gpu_double::Gpus gpus(2, kTimeSliceNs, 0);
  for (const int rank : {0, 1}) {
    contexts[rank].queue[contexts[rank].submitted++] = {kSecond,
                                                        {kMillisecond + rank * 7 * kMillisecond, kMillisecond, 1, 2}};
    gpus[rank].Join(contexts[rank]);
  }
  gpus.Advance(kSecond);
  gpus.Advance(2 * kSecond);
  CHECK(contexts[0].busy_ns == 2 * kMillisecond && contexts[1].busy_ns == 9 * kMillisecond);
  CHECK_NEAR(contexts[0].spin_ns, 7 * kMillisecond, kTimeSliceNs);
}

TEST(AGangGetsItsShareBesideARivalOnEveryGpu) {
  CheckGang(DataParallel(), 2, 0.5);
  CheckGang(DataParallel(), 4, 0.25);
  CheckGang(TensorParallel(), 2, 0.1);
}

TEST(ALongExchangeIsNotTakenForSpinning) {
  Workload workload = {5 * kMillisecond, 20};
  workload.collective_ns = 100 * kMillisecond;
  CheckGang(workload, 2, 0.5);
}

TEST(APipelineWhoseStagesLaunchUnequalNumbersIsPacedToo) {
  Workload workload = DataParallel();
  workload.pipeline = true;
  CheckGang(workload, 3, 0.25, 0.85);
}

TEST(GangsOnTheSameGpusTakeTurns) {
  VirtualGpu machine(kTimeSliceNs, 2);
  for (const double weight : {1, 1, 2}) machine.Add(weight > 1 ? TensorParallel() : DataParallel(), {weight}, 0, 2);
  RunSeveralTurns(machine);
  for (const int job : {0, 1, 2}) CHECK_NEAR(machine.TrueFraction(job), job == 2 ? 0.5 : 0.25, 0.04);
}

TEST(AGangGoesAtThePaceOfItsWorstGpuAndLeavesTheRestToOthers) {
  VirtualGpu machine(kTimeSliceNs, 2);
  machine.Add(DataParallel(), {1}, 0, 2);
  machine.Add(kRival, {3}, 0);
  machine.Add(kRival, {1}, 1);
  RunSeveralTurns(machine);
  CHECK_NEAR(machine.TrueFraction(0, 1), 0.25, 0.04);
  CHECK_NEAR(machine.TrueFraction(2, 1), 0.75, 0.04);
  // That rival has run up no debt, for which a newcomer would starve it.
  machine.Add(kRival, {1}, 1);
  machine.Run(kSecond);
  machine.Run(2 * kSecond);
  CHECK_NEAR(machine.TrueFraction(2, 1), machine.TrueFraction(3, 1), 0.06);
}

TEST(ACeilingHoldsAllOfAGang) {
  VirtualGpu machine(kTimeSliceNs, 2);
  machine.Add(DataParallel(), {1, 0.3}, 0, 2);
  machine.Run(kSecond);
  machine.Run(2 * kSecond);
  for (const int gpu : {0, 1}) CHECK_NEAR(machine.TrueFraction(0, gpu), 0.3, 0.03);
}

TEST(SpinningForAnIdlePeerIsNeitherChargedNorWanted) {
  Workload workload = DataParallel();
  workload.straggler_ns = 400 * kMillisecond;
  VirtualGpu machine(kTimeSliceNs, 2);
  machine.Add(workload, {1}, 0, 2);
  machine.Add(kRival, {1}, 1);
  RunSeveralTurns(machine);
  CHECK_NEAR(machine.ChargedFraction(0, 1), machine.TrueFraction(0, 1), 0.02);
  CHECK_NEAR(machine.WaitedFraction(0, 1), 0, 0.15);
  CHECK_NEAR(machine.ChargedFraction(1, 1), machine.TrueFraction(1, 1), 0.02);
  // The spinning rank still takes every other time slice.
  CHECK_NEAR(machine.TrueFraction(1, 1), 0.5, 0.05);
}

}  // namespace fairwarp::test
