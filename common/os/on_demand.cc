#include "common/os/on_demand.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>

#include "common/base/format.h"
#include "common/base/log.h"

namespace farheap {
namespace {

constexpr int kCannotLoad = 125;

Error LoaderError() { return {Format("cannot load a library: {}; install it", dlerror()), ENODEV}; }

}  // namespace

// As common/arch/on_demand_stubs.inc lays it out.
struct OnDemandFunction {
  std::atomic<void*> address;
  const char* library;
  const char* name;
  const char* version;
};

Status LoadLibrary(const char* name) { return dlopen(name, RTLD_NOW) != nullptr ? Status() : LoaderError(); }

extern "C" void* farheap_bind_function(OnDemandFunction& function) {
  const int saved_errno = errno;
  void* library = dlopen(function.library, RTLD_NOW);
  void* address = library == nullptr          ? nullptr
                  : *function.version == '\0' ? dlsym(library, function.name)
                                              : dlvsym(library, function.name, function.version);
  if (address == nullptr) {
    Log(LoaderError().message);
    _exit(kCannotLoad);
  }
  errno = saved_errno;
  return function.address = address;
}

}  // namespace farheap
