#include "hooks/cuda/hook.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "check.h"
#include "scratch_channel.h"

namespace fairwarp::test {

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// CUPTI and the driver are stubs here, since the double makes system calls of its own.
TEST(AnUnthrottledLaunchMakesNoSystemCall) {
  ChannelSet set(1);
  const ScratchChannel channel(set);
  if (fork() == 0) {
    setenv("FAIRWARP_TRACING", "always", 1);
    Cupti cupti{};
    cupti.get_device_id = [](CUcontext, uint32_t* device) { return *device = 0, CUPTI_SUCCESS; };
    cupti.flush = [](uint32_t) { return CUPTI_SUCCESS; };
    cupti.enable_activity = [](CUpti_ActivityKind) { return CUPTI_SUCCESS; };
    Driver driver{};
    driver.count_devices = [](int* count) { return *count = 1, CUDA_SUCCESS; };
    driver.get_uuid = [](CUuuid* uuid, CUdevice) { return std::fill_n(uuid->bytes, 16, '\xd0'), CUDA_SUCCESS; };
    Hook& hook = *new Hook(*Link::Open(channel.path().c_str()), cupti, driver, [](bool) {});
    hook.SetTracing(true);
    hook.StartCollector();
    const Handler on_launch = FindLaunchHandler("cuLaunchKernel");
    const auto launch = [&](uintptr_t number) {
      uint8_t* buffer;
      size_t size, records;
      uint64_t note;
      CUresult result = CUDA_SUCCESS;
      cuLaunchKernel_params kernel{};
      kernel.f = reinterpret_cast<CUfunction>(number);
      const auto context = reinterpret_cast<CUcontext>(&hook);
      for (const auto site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
        on_launch(hook, {site, "cuLaunchKernel", &kernel, &result, "", context, 1, &note, uint32_t(number)});
      }
      hook.records().ProvideBuffer(&buffer, &size, &records);
      hook.records().RecycleBuffer(buffer);
    };
    launch(0);
    SleepNs(50 * kMillisecond);
    // From here any call but the last one kills the process. The clock is a call on hosts that cannot read it directly.
    sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter = {std::size(rules), rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
      _exit(2);
    for (uintptr_t number = 1; number < 2000; ++number) launch(number);
    _exit(hook.link().totals().units[kLaunches] == 2000 && hook.GpuOfDevice(0) == 0 ? 0 : 3);
  }
  int status = -1;
  wait(&status);
  CHECK_NEAR(status, 0, 0);
}
#endif

// The whole hook in a real job, with no Node, so that the sanitizers can watch both ends of the channel.
TEST(ThreadsCapturesAndRefusalsInOnePacedJob) {
  ChannelSet set(1);
  const ScratchChannel channel(set, 1000000);
  const std::string machine = channel.folder + "/machine";
  const std::string simulate = "exec '" DOUBLE_FOLDER "/gpu-simulator' " + machine + " 1 4000000000 2000000 20000";
  FILE* simulator = popen(simulate.c_str(), "we");
  while (access(machine.c_str(), F_OK) != 0) SleepNs(kMillisecond);

  JobControls controls;
  controls.shares[0] = {1, 0.5};
  for (const char* options : {"--syncEvery=7 --copyBytes=10 alloc=600000 async=600000 free mapped=5 reset",
                              "--graph=1 --recapture=1 --processes=2"}) {
    const std::string command = "GPU_DOUBLE=" + machine + " FAIRWARP_CHANNEL=" + channel.path() +
                                " GPU_DOUBLE_FAULTS=sizeChangeIgnored=1,shuffled=1 CUDA_VISIBLE_DEVICES=0"
                                " CUDA_INJECTION64_PATH='" HOOK_PATH "' FAIRWARP_CUPTI='" DOUBLE_FOLDER
                                "/libcupti.so.13'"
                                " '" DOUBLE_FOLDER
                                "/gpu-job' --threads=3 --units=30 --kernelSeconds=0.0002 --kernels=5 " +
                                options;
    FILE* job = popen(command.c_str(), "re");
    for (pollfd ended = {fileno(job), 0, 0}; poll(&ended, 1, 20) == 0;) {
      set.Read(channel.job);
      set.SetControls(channel.job, controls);
    }
    CHECK(pclose(job) == 0);
  }
  const Totals totals = set.Remove(channel.job).summary.totals;
  CHECK(totals.kernel_count == 3 * 30 * 5 + 2 * 3 * 30);
  CHECK(totals.copied_bytes == 3 * 30 * 10);
  CHECK(pclose(simulator) == 0);
  unlink(machine.c_str());
}

}  // namespace fairwarp::test
