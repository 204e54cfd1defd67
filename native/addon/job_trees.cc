// Meters all jobs in one call and, without cgroups, shares the CPU among them from a thread of its own, which a busy
// event loop cannot delay. src/host/cpu/native.ts describes the class.
#include <signal.h>

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "addon/exports.h"
#include "addon/throttled_job.h"
#include "common/clock.h"

namespace fairwarp {
namespace {

// A measurement that comes about when a step is due serves as that step, and the thread sleeps on.
constexpr double kEarliestStep = 0.8;
constexpr double kLatestStep = 1.2;

class JobTrees : public Napi::ObjectWrap<JobTrees> {
 public:
  static Napi::Function Define(Napi::Env env) {
    return DefineClass(env, "JobTrees",
                       {InstanceMethod<&JobTrees::Add>("add"), InstanceMethod<&JobTrees::Remove>("remove"),
                        InstanceMethod<&JobTrees::Measure>("measure"), InstanceMethod<&JobTrees::Pids>("pids"),
                        InstanceMethod<&JobTrees::Throttle>("throttle"), InstanceMethod<&JobTrees::Release>("release"),
                        InstanceMethod<&JobTrees::Close>("close")});
  }

  explicit JobTrees(const Napi::CallbackInfo& info) : ObjectWrap(info), cores_(info[0].As<Napi::Number>()) {}
  ~JobTrees() override { Shutdown(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  static pid_t KeyOf(const Napi::CallbackInfo& info) { return info[0].As<Napi::Number>(); }

  ThrottledJob* Find(pid_t key) {
    const auto entry = jobs_.find(key);
    return entry == jobs_.end() ? nullptr : &entry->second;
  }

  void Add(const Napi::CallbackInfo& info) {
    const Lock lock(mutex_);
    jobs_.try_emplace(KeyOf(info), KeyOf(info), info[1].As<Napi::Number>(), info[2].As<Napi::String>());
  }

  void Remove(const Napi::CallbackInfo& info) {
    const Lock lock(mutex_);
    jobs_.erase(KeyOf(info));
    // Whoever was stopped for this job's sake should not sit out the rest of the step.
    if (restricting_) {
      step_seconds_ = 0;
      wake_.notify_one();
    }
  }

  Napi::Value Measure(const Napi::CallbackInfo& info) {
    const Lock lock(mutex_);
    const double now = ClockSeconds();
    SampleAll(now);
    if (now < lease_ends_at_ && now >= stepped_at_ + kEarliestStep * step_seconds_) {
      const double planned_seconds = step_seconds_;
      Step(now);
      if (step_seconds_ < planned_seconds) wake_.notify_one();
    }
    Napi::Float64Array rows = Napi::Float64Array::New(info.Env(), jobs_.size() * 4);
    double* cell = rows.Data();
    for (auto& [key, job] : jobs_) {
      *cell++ = key;
      *cell++ = job.meter().used_seconds();
      *cell++ = job.waited_seconds();
      *cell++ = job.meter().resident_bytes();
    }
    return rows;
  }

  Napi::Value Pids(const Napi::CallbackInfo& info) {
    const Lock lock(mutex_);
    Napi::Array pids = Napi::Array::New(info.Env());
    ThrottledJob* job = Find(KeyOf(info));
    if (!job) return pids;
    job->meter().Sample(ClockSeconds(), /*thorough=*/true);
    for (pid_t pid : job->meter().Pids()) pids[pids.Length()] = pid;
    return pids;
  }

  void Throttle(const Napi::CallbackInfo& info) {
    const Lock lock(mutex_);
    const Napi::Float64Array rows = info[0].As<Napi::Float64Array>();
    for (size_t at = 0; at + 3 <= rows.ElementLength(); at += 3) {
      ThrottledJob* job = Find(rows[at]);
      if (!job) continue;
      const bool new_ceiling = job->turn().ceiling_cores == 0 && rows[at + 2] > 0;
      job->turn().weight = rows[at + 1];
      job->turn().ceiling_cores = rows[at + 2];
      if (new_ceiling || (rows[at + 1] == 0 && rows[at + 2] == 0)) job->Release();
    }
    const double now = ClockSeconds();
    if (now >= lease_ends_at_) wake_.notify_one();
    lease_ends_at_ = now + info[1].As<Napi::Number>().DoubleValue();
    if (!thread_.joinable() && !closing_) thread_ = std::thread(&JobTrees::KeepStepping, this);
  }

  void Release(const Napi::CallbackInfo& info) {
    const Lock lock(mutex_);
    ThrottledJob* job = Find(KeyOf(info));
    if (!job) return;
    job->turn().weight = job->turn().ceiling_cores = 0;
    job->Release();
  }

  void Close(const Napi::CallbackInfo&) { Shutdown(); }

  void Shutdown() {
    Lock lock(mutex_);
    closing_ = true;
    jobs_.clear();
    wake_.notify_one();
    lock.unlock();
    if (thread_.joinable()) thread_.join();
  }

  void SampleAll(double now) {
    for (auto& [key, job] : jobs_) job.meter().Sample(now);
  }

  void Step(double now) {
    std::vector<Turn*> turns;
    for (auto& [key, job] : jobs_) {
      job.EndStep(now);
      turns.push_back(&job.turn());
    }
    PlanTurns(turns, cores_, step_seconds_);
    // Stop before continuing: the jobs that we wake may take this thread's core.
    restricting_ = false;
    for (const bool stopping : {true, false}) {
      for (auto& [key, job] : jobs_) {
        if ((job.turn().width == kStopped) == stopping) job.Apply(now);
        restricting_ |= job.turn().width != kUnrestricted;
      }
    }
    stepped_at_ = now;
    step_seconds_ = NextStepSeconds(turns);
  }

  void KeepStepping() {
    Lock lock(mutex_);
    while (!closing_) {
      const double now = ClockSeconds();
      const double due_at = std::min(stepped_at_ + kLatestStep * step_seconds_, lease_ends_at_);
      if (now >= lease_ends_at_) {
        for (auto& [key, job] : jobs_) job.Release();
        wake_.wait(lock);
      } else if (now >= due_at) {
        SampleAll(now);
        Step(now);
      } else {
        wake_.wait_for(lock, std::chrono::duration<double>(due_at - now));
      }
    }
  }

  const double cores_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::thread thread_;
  // By the PID of the supervisor.
  std::map<pid_t, ThrottledJob> jobs_;
  double lease_ends_at_ = 0;
  double stepped_at_ = 0;
  double step_seconds_ = 0;
  bool restricting_ = false;
  bool closing_ = false;
};

const Exports kExports([](Napi::Env env, Napi::Object exports) { exports["JobTrees"] = JobTrees::Define(env); });

}  // namespace
}  // namespace fairwarp
