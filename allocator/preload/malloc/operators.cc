// C++'s new and delete, in place of another allocator's.

#include <malloc.h>

#include <cstdint>
#include <cstdlib>

#include "allocator/preload/loader/loaded_object.h"
#include "allocator/preload/malloc/stand_ins.h"

namespace farheap {
namespace {

// Only the C++ library can throw bad_alloc, or catch what a new_handler throws. Its operator of the same name
// does all that, and tries malloc again after each call of the handler.
void* LeaveToCxxLibrary(const char* name, bool throws, size_t size, size_t second, size_t third) {
  for (const link_map* map = LoadedObject::First(); map != nullptr; map = map->l_next) {
    const LoadedObject object(*map);
    // An allocator may carry a copy of the C++ library, but its operators lead back here.
    if (object.Find("_ZSt15get_new_handlerv") == nullptr || object.Find("malloc") != nullptr) continue;
    if (void* function = object.Find(name))
      return reinterpret_cast<void* (*)(size_t, size_t, size_t)>(function)(size, second, third);
  }
  if (throws) abort();
  return nullptr;
}

struct Form {
  const char* name;
  const char* array_name;
  bool aligned;
  bool throws;
};

constexpr Form kForms[] = {
    {"_Znwm", "_Znam", false, true},
    {"_ZnwmRKSt9nothrow_t", "_ZnamRKSt9nothrow_t", false, false},
    {"_ZnwmSt11align_val_t", "_ZnamSt11align_val_t", true, true},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", "_ZnamSt11align_val_tRKSt9nothrow_t", true, false}};

// An argument that the form lacks is whatever the register held, and goes unused.
template <size_t kIndex>
void* New(size_t size, size_t second, size_t third) {
  constexpr Form kForm = kForms[kIndex];
  void* block = kForm.aligned ? memalign(second, size) : malloc(size);
  if (block != nullptr) return block;
  // libstdc++ rounds the size up to the alignment, and the largest sizes would wrap around.
  return LeaveToCxxLibrary(kForm.name, kForm.throws, size > PTRDIFF_MAX ? PTRDIFF_MAX : size, second, third);
}

template <size_t kIndex>
void InstallNew(const LoadedObject& allocator) {
  allocator.Redefine(kForms[kIndex].name, New<kIndex>);
  allocator.Redefine(kForms[kIndex].array_name, New<kIndex>);
}

}  // namespace

void InstallOperatorStandIns(const LoadedObject& allocator) {
  InstallNew<0>(allocator);
  InstallNew<1>(allocator);
  InstallNew<2>(allocator);
  InstallNew<3>(allocator);
  // The arguments after the block only say what free can find out.
  static constexpr const char* kDeleting[] = {"_ZdlPv",
                                              "_ZdlPvm",
                                              "_ZdlPvRKSt9nothrow_t",
                                              "_ZdlPvSt11align_val_t",
                                              "_ZdlPvmSt11align_val_t",
                                              "_ZdlPvSt11align_val_tRKSt9nothrow_t",
                                              "_ZdaPv",
                                              "_ZdaPvm",
                                              "_ZdaPvRKSt9nothrow_t",
                                              "_ZdaPvSt11align_val_t",
                                              "_ZdaPvmSt11align_val_t",
                                              "_ZdaPvSt11align_val_tRKSt9nothrow_t"};
  for (const char* name : kDeleting) allocator.Redefine(name, free);
}

}  // namespace farheap
