// touch.cc on LLNL's UMap, with its store in local memory. The library is loaded by its path, so nothing
// here depends on it. UMap's own variables, such as UMAP_BUFSIZE, set it up.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <string>

#include "cli/bench/arguments.h"

namespace farheap::bench {
namespace {

Result<double> Touch(std::span<char*> args) {
  if (args.size() != 4) return Error{"usage: touch_umap PATTERN SIZE PATH/libumap.so"};
  const Result<Workload> workload = ParseWorkload(args[1], args[2]);
  if (!workload) return workload.error();
  void* library = dlopen(args[3], RTLD_NOW);
  auto* umap = library != nullptr ? reinterpret_cast<decltype(&mmap)>(dlsym(library, "umap")) : nullptr;
  if (umap == nullptr) return Error{std::string("cannot load UMap: ") + dlerror()};

  const int store = memfd_create("store", 0);
  if (store < 0 || fallocate(store, 0, 0, static_cast<off_t>(workload->bytes)) != 0) {
    return SystemError("cannot make the store");
  }
  void* array = umap(nullptr, workload->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, store, 0);
  if (array == MAP_FAILED) return SystemError("cannot map the store");
  return Measure(workload->pattern, {static_cast<std::byte*>(array), workload->bytes});
}

}  // namespace
}  // namespace farheap::bench

int main(int argc, char** argv) {
  const int status = farheap::bench::Report(farheap::bench::Touch({argv, argv + argc}));
  std::fflush(stdout);
  _exit(status);  // UMap's destructors would write every dirty page back.
}
