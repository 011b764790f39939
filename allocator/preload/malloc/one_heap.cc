#include "allocator/preload/malloc/one_heap.h"

#include "allocator/preload/loader/loaded_object.h"
#include "allocator/preload/malloc/foreign_heap.h"
#include "allocator/preload/malloc/stand_ins.h"

namespace farheap {
namespace {

// Repeats the bindings that the loader has made to an allocator before its table changed.
bool BindAgain(const LoadedObject& allocator) {
  const LoadedObject preload(*LoadedObject::Preload());
  bool done = true;
  for (const link_map* map = LoadedObject::First(); map != nullptr; map = map->l_next) {
    const LoadedObject user(*map);
    user.ForEachBinding([&](const char* name, void** slot) {
      if (!allocator.Contains(*slot)) return;
      void* function = allocator.Find(name);
      if (preload.Contains(function)) done = user.Rebind(slot, function) && done;
    });
  }
  return done;
}

bool TakeOver(const LoadedObject& allocator, bool is_libc) {
  {
    const LoadedObject::WritableTables tables(allocator);
    if (!tables.ok()) return false;
    InstallLibcStandIns(allocator);
    // The preload exports these names, so nothing is bound to libc's yet.
    if (is_libc) return true;
    InstallOperatorStandIns(allocator);
    InstallAllocatorStandIns(allocator);
    if (AdoptForeignHeap(allocator)) InstallForeignStandIns(allocator);
  }
  return BindAgain(allocator);
}

}  // namespace

bool LeadAllToOneHeap() {
  bool done = true;
  for (const link_map* map = LoadedObject::Preload()->l_next; map != nullptr; map = map->l_next) {
    const LoadedObject object(*map);
    const bool is_libc = map == LoadedObject::Libc();
    if (object.Find("malloc") != nullptr) done = TakeOver(object, is_libc) && done;
    // Natively an allocator that comes after libc does not serve malloc either, and has a heap of its own.
    if (is_libc) break;
  }
  return done;
}

}  // namespace farheap
