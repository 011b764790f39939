#include "allocator/library/start.h"

#include <dlfcn.h>
#include <pthread.h>

#include "allocator/heap/heap.h"
#include "allocator/heap/thread_state.h"
#include "allocator/runtime/mapping_call.h"

namespace farheap {

constinit std::atomic<bool> library_started = false;

namespace {

constinit FutexLock start_lock;

int FoundJob(const far_settings& settings, Reason& reason) {
  const char* flags[kMaxLaunchFlags + 1] = {};
  size_t count = 0;
  const auto add = [&](const char* word) {
    if (count < std::size(flags)) flags[count++] = word;
  };
  add("--preload-only");  // The ordinary heap stays local.
  TextBuffer<24> budget;
  const std::pair<const char*, const char*> named[] = {
      {"--local", settings.local_bytes != 0 ? budget.AddDecimal(settings.local_bytes).c_str() : nullptr},
      {"--server", settings.servers},
      {"--redundancy", settings.redundancy},
      {"--key-file", settings.key_file}};
  for (const auto& [name, value] : named) {
    if (value == nullptr) continue;
    add(name);
    add(value);
  }
  for (const char* const* flag = settings.flags; flag != nullptr && *flag != nullptr; ++flag) add(*flag);
  return this_process.job().Found({flags, count}, reason) ? 0 : EINVAL;
}

int Start(const far_settings* settings, Reason& reason) {
  if (library_started) {
    reason.Add("far_init: paging has started already; call it once, before the first allocation");
    return EALREADY;
  }
  if (settings != nullptr && settings->size < sizeof(far_settings)) {
    reason.Add("far_init: the settings' size is wrong; set it to sizeof(struct far_settings)");
    return EINVAL;
  }
  FindLibcFunctions([](const char* name) { return NextFunction{dlsym(RTLD_NEXT, name), false}; }, nullptr);
  if (const void* preload = dlsym(RTLD_DEFAULT, kServicesSymbol)) {
    heap_services = *static_cast<const Services* const*>(preload);
  } else if (JobSetup& job = this_process.job(); !job.known()) {
    job.Locate();
    if (settings != nullptr || !job.Inherit()) {
      if (const int error = FoundJob(settings != nullptr ? *settings : far_settings{}, reason); error != 0)
        return error;
    }
    this_process.Own();
    WatchForks(pthread_atfork);
  }
  if (!heap_services->attach(reason)) return ENOTCONN;
  library_started = true;
  return 0;
}

}  // namespace

// Nothing is mapped before StartLibrary has found the job.
void EnsureJob() {}

// The library is nobody's malloc, so whatever it calls may allocate.
void BeforeFirstUseOfHeap() {}

int StartLibrary(const far_settings* settings, Reason& reason) {
  start_lock.Lock();
  const int error = Start(settings, reason);
  start_lock.Unlock();
  return error;
}

}  // namespace farheap
