#include "allocator/preload/loader/loaded_object.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "common/arch/raw_syscall.h"
#include "common/base/page.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the C library's other name for getauxval, which nobody wraps.
extern "C" unsigned long __getauxval(unsigned long type);

namespace farheap {
namespace {

constexpr Elf64_Half kHiddenVersion = 0x8000;

uint32_t GnuHash(const char* name) {
  uint32_t hash = 5381;
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  return hash;
}

}  // namespace

LoadedObject::LoadedObject(const link_map& map) : map_(map), base_(map.l_addr) {
  size_t bytes = 0;
  size_t call_bytes = 0;
  const Elf64_Rela* relocations = nullptr;
  const Elf64_Rela* call_relocations = nullptr;
  for (const Elf64_Dyn* entry = map.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    const uintptr_t value = entry->d_un.d_ptr;
    // The loader has added the base, unless the section is read-only.
    void* address = reinterpret_cast<void*>(value < base_ ? value + base_ : value);
    if (entry->d_tag == DT_SYMTAB) symbols_ = static_cast<Elf64_Sym*>(address);
    if (entry->d_tag == DT_STRTAB) names_ = static_cast<char*>(address);
    if (entry->d_tag == DT_VERSYM) versions_ = static_cast<Elf64_Half*>(address);
    if (entry->d_tag == DT_GNU_HASH) gnu_hash_ = static_cast<uint32_t*>(address);
    if (entry->d_tag == DT_HASH) old_hash_ = static_cast<uint32_t*>(address);
    if (entry->d_tag == DT_RELA) relocations = static_cast<Elf64_Rela*>(address);
    if (entry->d_tag == DT_JMPREL) call_relocations = static_cast<Elf64_Rela*>(address);
    if (entry->d_tag == DT_RELASZ) bytes = value;
    if (entry->d_tag == DT_PLTRELSZ) call_bytes = value;
  }
  relocations_ = {relocations, bytes / sizeof(Elf64_Rela)};
  call_relocations_ = {call_relocations, call_bytes / sizeof(Elf64_Rela)};
}

const link_map* LoadedObject::First() { return _r_debug.r_map; }

const link_map* LoadedObject::Preload() {
  const link_map* map = First();
  while (map != nullptr && map->l_ld != _DYNAMIC) map = map->l_next;
  return map;
}

const link_map* LoadedObject::Libc() {
  static constinit std::atomic<const link_map*> libc = nullptr;
  for (const link_map* map = First(); libc == nullptr && map != nullptr; map = map->l_next) {
    if (LoadedObject(*map).Find("__libc_early_init") != nullptr) libc = map;
  }
  return libc;
}

template <typename Visit>
void LoadedObject::ForEachDefinition(const char* name, Visit visit) const {
  const auto consider = [&](uint32_t index) {
    Elf64_Sym& symbol = symbols_[index];
    if (symbol.st_shndx != SHN_UNDEF && SameName(names_ + symbol.st_name, name))
      visit(symbol, versions_ == nullptr || (versions_[index] & kHiddenVersion) == 0);
  };
  if (gnu_hash_ == nullptr) {
    for (uint32_t index = 0; old_hash_ != nullptr && index < old_hash_[1]; ++index) consider(index);
    return;
  }
  // The table has a header, a Bloom filter, the buckets, and a hash for each symbol. The lowest bit of a hash
  // marks the last symbol of a bucket.
  const uint32_t bucket_count = gnu_hash_[0];
  const uint32_t first_symbol = gnu_hash_[1];
  const uint32_t* buckets = gnu_hash_ + 4 + size_t{2} * gnu_hash_[2];
  const uint32_t hash = GnuHash(name);
  for (uint32_t index = bucket_count == 0 ? 0 : buckets[hash % bucket_count]; index != 0; ++index) {
    const uint32_t stored = buckets[bucket_count + index - first_symbol];
    if ((stored | 1U) == (hash | 1U)) consider(index);
    if ((stored & 1U) != 0) break;
  }
}

std::span<const Elf64_Sym> LoadedObject::HashedSymbols() const {
  const std::span buckets(gnu_hash_ + 4 + size_t{2} * gnu_hash_[2], gnu_hash_[0]);
  const uint32_t* hashes = buckets.data() + buckets.size();
  const uint32_t first_symbol = gnu_hash_[1];
  uint32_t last = std::ranges::max(buckets) - first_symbol;
  while ((hashes[last] & 1U) == 0) ++last;
  return {symbols_ + first_symbol, last + 1};
}

void* LoadedObject::Find(const char* name) const {
  void* found = nullptr;
  ForEachDefinition(name, [&](const Elf64_Sym& symbol, bool is_default) {
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if (!is_default || (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)) return;
    found = reinterpret_cast<void*>(base_ + symbol.st_value);
    if (type == STT_GNU_IFUNC) found = reinterpret_cast<void* (*)()>(found)();
  });
  return found;
}

void LoadedObject::Redefine(const char* name, void* function) const {
  ForEachDefinition(name, [&](Elf64_Sym& symbol, bool) {
    symbol.st_value = reinterpret_cast<uintptr_t>(function) - base_;
    symbol.st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol.st_info), STT_FUNC);
  });
}

std::span<const Elf64_Phdr> LoadedObject::Segments() const {
  if (map_.l_prev == nullptr)
    return {reinterpret_cast<Elf64_Phdr*>(__getauxval(AT_PHDR)), __getauxval(AT_PHNUM)};
  // A library has its headers at its base, unless it was linked for a fixed address.
  if (base_ == 0) return {};
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(base_);
  return {reinterpret_cast<const Elf64_Phdr*>(base_ + header.e_phoff), header.e_phnum};
}

const Elf64_Phdr* LoadedObject::SegmentAt(const void* address, uint32_t type) const {
  for (const Elf64_Phdr& segment : Segments()) {
    if (segment.p_type == type &&
        reinterpret_cast<uintptr_t>(address) - base_ - segment.p_vaddr < segment.p_memsz)
      return &segment;
  }
  return nullptr;
}

bool LoadedObject::Contains(const void* address) const { return SegmentAt(address, PT_LOAD) != nullptr; }

bool LoadedObject::Protect(const Elf64_Phdr& segment, bool writable) const {
  const uintptr_t start = RoundDownToPage(base_ + segment.p_vaddr);
  const int protection = PROT_READ | (writable || (segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  return RawSyscall(SYS_mprotect, start, base_ + segment.p_vaddr + segment.p_memsz - start, protection) == 0;
}

bool LoadedObject::Rebind(void** slot, void* function) const {
  const Elf64_Phdr* segment = SegmentAt(slot, PT_LOAD);
  if (segment == nullptr || (segment->p_flags & PF_W) == 0) return false;
  const uintptr_t page = RoundDownToPage(reinterpret_cast<uintptr_t>(slot));
  // The loader protects only the whole pages of this segment.
  const Elf64_Phdr* relro = SegmentAt(slot, PT_GNU_RELRO);
  const bool read_only = relro != nullptr && page + kPageSize <= base_ + relro->p_vaddr + relro->p_memsz;
  if (read_only && RawSyscall(SYS_mprotect, page, kPageSize, PROT_READ | PROT_WRITE) != 0) return false;
  *slot = function;
  if (read_only) RawSyscall(SYS_mprotect, page, kPageSize, PROT_READ);
  return true;
}

LoadedObject::WritableTables::WritableTables(const LoadedObject& object)
    : object_(object),
      segment_(object.SegmentAt(object.symbols_, PT_LOAD)),
      ok_(segment_ != nullptr && object.Protect(*segment_, true)) {}

LoadedObject::WritableTables::~WritableTables() {
  if (ok_) object_.Protect(*segment_, false);
}

}  // namespace farheap
