// The way in. cuInit loads the library named by CUDA_INJECTION64_PATH and calls InitializeInjection.
// No exception may leave this file, and whatever fails, the program runs on.
#include <cstdlib>

#include "hooks/cuda/callback.h"
#include "hooks/cuda/entry_calls.h"
#include "hooks/cuda/hook.h"

namespace fairwarp {
namespace {

// Calls are found by name, so that those added by a newer CUDA than our headers are seen too. CUDA 13 has under 900.
constexpr CUpti_CallbackId kMostCallbackIds = 2048;
// CUPTI_CB_DOMAIN_STATE and its fatal error, which early CUDA 12 lacks.
constexpr auto kStateDomain = static_cast<CUpti_CallbackDomain>(6);
constexpr CUpti_CallbackId kFatalError = 1;

Handler handlers[kMostCallbackIds];
std::atomic<bool> started{false};
// Never freed, since CUPTI may call back while the process exits.
std::atomic<Hook*> current{nullptr};

template <typename Action>
void Guarded(Action action) noexcept {
  Hook* hook = current.load(std::memory_order_acquire);
  if (!hook) return;
  const KeepErrno keep_errno;
  try {
    action(*hook);
  } catch (const std::exception& error) {
    hook->Disable(Meter::kHookFault, error.what());
  }
}

void Finish() {
  Guarded([](Hook& hook) { hook.Finish(); });
}

// Exit handlers that were registered after ours run before it, and may take the driver apart while the collector is
// still flushing. The main thread's own objects are destroyed before any of them.
void FinishBeforeExitHandlers() {
  thread_local const struct AtThreadEnd {
    const bool is_main = syscall(SYS_gettid) == getpid();
    ~AtThreadEnd() {
      if (is_main) Finish();
    }
  } at_thread_end;
}

void CUPTIAPI OnCallback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  Guarded([&](Hook& hook) {
    if (domain == kStateDomain) {
      hook.Disable(Meter::kCuptiDetached, hook.cupti().Describe(*static_cast<const CUptiResult*>(data)));
    } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      hook.memory().ReleaseContext(static_cast<const CUpti_ResourceData*>(data)->context);
    } else if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
      const auto& call = *static_cast<const CUpti_CallbackData*>(data);
      if (IsEntry(call)) hook.WaitUntilResident();
      if (id >= kMostCallbackIds || !handlers[id] || hook.IsDisabled()) return;
      FinishBeforeExitHandlers();
      WaitIfBarred(hook, call);
      handlers[id](hook, call);
    }
  });
}

void CUPTIAPI OnBufferWanted(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = nullptr;
  *size = *most_records = 0;
  Guarded([&](Hook& hook) { hook.records().ProvideBuffer(buffer, size, most_records); });
}

void CUPTIAPI OnBufferFilled(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes) {
  Guarded([&](Hook& hook) {
    if (!hook.IsDisabled()) hook.records().Read(hook.cupti(), buffer, valid_bytes);
    hook.records().RecycleBuffer(buffer);
  });
}

void EnableCallbacks(const Cupti& cupti, CUpti_SubscriberHandle subscriber) {
  for (CUpti_CallbackId id = 1; id < kMostCallbackIds; ++id) {
    const char* full_name = nullptr;
    if (cupti.get_callback_name(CUPTI_CB_DOMAIN_DRIVER_API, id, &full_name) != CUPTI_SUCCESS || !full_name) continue;
    std::string_view name = full_name;
    name = name.substr(0, std::min(name.find("_ptsz"), name.find("_ptds")));
    handlers[id] = FindLaunchHandler(name);
    if (!handlers[id]) handlers[id] = FindCopyHandler(name);
    if (!handlers[id]) handlers[id] = FindMemoryHandler(name);
    if (!handlers[id]) handlers[id] = FindEntryHandler(name);
    if (handlers[id]) cupti.enable_callback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
  cupti.enable_callback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  cupti.enable_callback(1, subscriber, kStateDomain, kFatalError);
}

// Callbacks cost time, so those for calls with no handler are on only during a swap. CUPTI refuses unknown ids.
void WatchEveryCall(const Cupti& cupti, CUpti_SubscriberHandle subscriber, bool on) {
  for (CUpti_CallbackId id = 1; id < kMostCallbackIds; ++id) {
    if (!handlers[id]) cupti.enable_callback(on, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
}

CUptiResult EnableRecords(Hook& hook) {
  const Cupti& cupti = hook.cupti();
  // The clock has to be set before any kind is enabled.
  CUptiResult result = cupti.register_clock([]() -> uint64_t { return NowNs(); });
  if (result == CUPTI_SUCCESS) result = cupti.register_buffers(OnBufferWanted, OnBufferFilled);
  return result == CUPTI_SUCCESS ? hook.SetTracing(true) : result;
}

void Start(Link& link) {
  const std::optional<Driver> driver = Driver::Load();
  if (!driver) return link.SetMeter(Meter::kHookFault, "the driver is older than CUDA 11.4");
  std::optional<Cupti> cupti = Cupti::Load();
  if (!cupti) return link.SetMeter(Meter::kNoCupti);

  CUpti_SubscriberHandle subscriber = nullptr;
  std::string holder;
  CUptiResult result = cupti->Subscribe(&subscriber, OnCallback, holder);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) return link.SetMeter(Meter::kCuptiTaken, holder);
  if (result != CUPTI_SUCCESS) return link.SetMeter(Meter::kCuptiRefused, cupti->Describe(result));
  cupti->ReadVersion();

  Hook* hook = current = new Hook(link, *cupti, *driver, [=](bool on) { WatchEveryCall(*cupti, subscriber, on); });
  // A forked child has neither the collector nor the parent's slot.
  pthread_atfork(nullptr, nullptr, [] { current = nullptr, started = false; });
  if (result = EnableRecords(*hook); result != CUPTI_SUCCESS) {
    hook->Disable(Meter::kCuptiRefused, cupti->Describe(result));
    cupti->unsubscribe(subscriber);
    return;
  }
  hook->StartCollector();
  EnableCallbacks(*cupti, subscriber);
  std::atexit(Finish);
  FinishBeforeExitHandlers();
}

}  // namespace
}  // namespace fairwarp

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  using namespace fairwarp;
  const KeepErrno keep_errno;
  Link* link = started.exchange(true) ? nullptr : Link::Current();
  try {
    if (link) Start(*link);
  } catch (const std::exception& error) {
    link->SetMeter(Meter::kHookFault, error.what());
    Guarded([&](Hook& hook) { hook.Disable(Meter::kHookFault, error.what()); });
  }
  // With no callbacks, this is the last chance to keep the job off a card that another has to itself.
  if (const Hook* hook = current; link && (!hook || hook->IsDisabled())) link->WaitToEnter(link->first_gpu());
  return 1;
}
