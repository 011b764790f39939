#include "allocator/preload/loader/libc_names.h"

#include <sys/mman.h>

#include "allocator/preload/loader/loaded_object.h"
#include "allocator/runtime/mapping_call.h"
#include "allocator/runtime/mappings.h"
#include "common/arch/jump_code.h"

namespace farheap {
namespace {

struct Original {
  const char* name;
  void* function;
};

Original originals[128];
size_t original_count = 0;

// libc's table gives these in place of the wrappers, so a patch leaves the wrappers whole. Each starts with
// room for one.
static_assert(PatchableCode::kBytes == 16);
[[gnu::patchable_function_entry(16)]] int EnterMunmap(void* address, size_t size) {
  return munmap(address, size);
}
[[gnu::patchable_function_entry(16)]] int EnterMadvise(void* address, size_t size, int advice) {
  return madvise(address, size, advice);
}
[[gnu::patchable_function_entry(16)]] void* EnterMmap(void* address, size_t size, int protection, int flags,
                                                      int fd, off_t offset) {
  return mmap(address, size, protection, flags, fd, offset);
}
[[gnu::patchable_function_entry(16)]] void* EnterMremap(void* address, size_t old_size, size_t new_size,
                                                        int flags, void* target) {
  return mremap(address, old_size, new_size, flags, target);
}

template <typename Function>
void* Entry(long number, Function* entry) {
  WatchEntry(number, reinterpret_cast<void*>(entry));
  return reinterpret_cast<void*>(entry);
}

void* EntryFor(const char* name, void* wrapper) {
  if (SameName(name, "munmap")) return Entry(SYS_munmap, EnterMunmap);
  if (SameName(name, "madvise")) return Entry(SYS_madvise, EnterMadvise);
  if (SameName(name, "mmap") || SameName(name, "mmap64")) return Entry(SYS_mmap, EnterMmap);
  if (SameName(name, "mremap")) return Entry(SYS_mremap, EnterMremap);
  return wrapper;
}

bool MustStayLibcs(const char* name) {
  // The preload's sbrk ends in libc's brk, which is where a library has to patch to hear of it.
  if (SameName(name, "brk") || SameName(name, "sbrk")) return true;
  // The preload passes the call to such a library, which looks in libc's table for where to pass it next.
  for (const link_map* map = LoadedObject::Preload()->l_next; map != nullptr && map != LoadedObject::Libc();
       map = map->l_next) {
    if (LoadedObject(*map).Find(name) != nullptr) return true;
  }
  return false;
}

// The patch may have been taken back since.
template <long kNumber>
int OnLibcCall(void* address, size_t size, int advice) {
  if (void* patch = PatchedEntry(kNumber))
    return reinterpret_cast<int (*)(void*, size_t, int)>(patch)(address, size, advice);
  return static_cast<int>(WithErrno(RawSyscall(kNumber, address, size, advice)));
}

template <long kNumber>
void PassToPatch(const char* name) {
  static constinit std::atomic<bool> done = false;
  if (PatchedEntry(kNumber) == nullptr || done.exchange(true)) return;
  const auto jump = JumpCode(reinterpret_cast<void*>(OnLibcCall<kNumber>));
  void* code = FindInLibc(name);
  const ByteRange pages = PagesAround(code, jump.size());
  if (RawSyscall(SYS_mprotect, pages.begin, pages.size(), PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return;
  std::memcpy(code, jump.data(), jump.size());
  RawSyscall(SYS_mprotect, pages.begin, pages.size(), PROT_READ | PROT_EXEC);
}

}  // namespace

bool LeadLibcNamesToPreload() {
  const LoadedObject preload(*LoadedObject::Preload());
  const LoadedObject libc(*LoadedObject::Libc());
  const LoadedObject::WritableTables tables(libc);
  if (!tables.ok()) return false;
  bool done = true;
  preload.ForEachExportedFunction([&](const char* name, void* wrapper) {
    void* original = libc.Find(name);
    if (original == nullptr || preload.Contains(original) || MustStayLibcs(name)) return;
    done = done && original_count < std::size(originals);
    if (!done) return;
    originals[original_count++] = {name, original};
    libc.Redefine(name, EntryFor(name, wrapper));
  });
  return done;
}

void* FindInLibc(const char* name) {
  for (const Original& original : std::span(originals, original_count)) {
    if (SameName(original.name, name)) return original.function;
  }
  return LoadedObject(*LoadedObject::Libc()).Find(name);
}

void PassLibcCallsToPatches() {
  PassToPatch<SYS_munmap>("munmap");
  PassToPatch<SYS_madvise>("madvise");
}

}  // namespace farheap
