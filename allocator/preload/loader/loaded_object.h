#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "common/arch/machine.h"

namespace farheap {

// A program or library that the loader has mapped. Unlike dlsym, this takes no lock and never allocates, so
// it works inside malloc and before any library has started.
class LoadedObject {
 public:
  explicit LoadedObject(const link_map& map);

  // The loader's list starts with the program, and has the objects in the order in which it searches them.
  static const link_map* First();
  static const link_map* Preload();
  static const link_map* Libc();

  // The default version of a function that this object defines, or null.
  void* Find(const char* name) const;
  bool Contains(const void* address) const;

  // Has the loader bind every version of the name to `function` from now on. Needs WritableTables.
  void Redefine(const char* name, void* function) const;
  template <typename Function>
  void Redefine(const char* name, Function* function) const {
    Redefine(name, reinterpret_cast<void*>(function));
  }

  // Calls `visit(name, function)` for each. The object must have a GNU hash table.
  template <typename Visit>
  void ForEachExportedFunction(Visit visit) const {
    for (const Elf64_Sym& symbol : HashedSymbols()) {
      if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
        visit(names_ + symbol.st_name, reinterpret_cast<void*>(base_ + symbol.st_value));
    }
  }

  // Calls `visit(name, slot)` for each place where the loader has put the address of a symbol.
  template <typename Visit>
  void ForEachBinding(Visit visit) const {
    for (const std::span<const Elf64_Rela> table : {relocations_, call_relocations_}) {
      for (const Elf64_Rela& relocation : table) {
        if (!StoresAddress(ELF64_R_TYPE(relocation.r_info))) continue;
        visit(names_ + symbols_[ELF64_R_SYM(relocation.r_info)].st_name,
              reinterpret_cast<void**>(base_ + relocation.r_offset));
      }
    }
  }

  // Changes such a place, which may be read-only by now. False if the kernel refuses.
  bool Rebind(void** slot, void* function) const;

  // Lets the object's symbol table be written for a scope.
  class WritableTables {
   public:
    explicit WritableTables(const LoadedObject& object);
    WritableTables(const WritableTables&) = delete;
    WritableTables& operator=(const WritableTables&) = delete;
    ~WritableTables();

    bool ok() const { return ok_; }

   private:
    const LoadedObject& object_;
    const Elf64_Phdr* segment_;
    bool ok_;
  };

 private:
  template <typename Visit>
  void ForEachDefinition(const char* name, Visit visit) const;
  std::span<const Elf64_Sym> HashedSymbols() const;
  std::span<const Elf64_Phdr> Segments() const;
  const Elf64_Phdr* SegmentAt(const void* address, uint32_t type) const;
  bool Protect(const Elf64_Phdr& segment, bool writable) const;

  const link_map& map_;
  uintptr_t base_;
  Elf64_Sym* symbols_ = nullptr;
  const char* names_ = nullptr;
  const Elf64_Half* versions_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* old_hash_ = nullptr;
  std::span<const Elf64_Rela> relocations_;
  std::span<const Elf64_Rela> call_relocations_;
};

// As strcmp would say, which another library may have replaced.
inline bool SameName(const char* a, const char* b) {
  for (; *a == *b; ++a, ++b) {
    if (*a == '\0') return true;
  }
  return false;
}

}  // namespace farheap
