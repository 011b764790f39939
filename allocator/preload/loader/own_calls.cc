#include "allocator/preload/loader/own_calls.h"

#include "allocator/preload/loader/loaded_object.h"

namespace farheap {

void BindOwnCallsToLibc() {
  const LoadedObject preload(*LoadedObject::Preload());
  const LoadedObject libc(*LoadedObject::Libc());
  preload.ForEachBinding([&](const char* name, void** slot) {
    // These two act on what is the program's: its stream and its environment.
    if (libc.Contains(*slot) || SameName(name, "fclose") || SameName(name, "putenv")) return;
    void* original = libc.Find(name);
    if (original != nullptr && original != *slot) preload.Rebind(slot, original);
  });
}

}  // namespace farheap
