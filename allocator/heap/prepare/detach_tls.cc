// detach_tls OBJECT: rewrites jemalloc's object file so that it has no thread-local storage.
//
// jemalloc finds its state by one kind of instruction, which gives the state's distance from the thread
// pointer. Each becomes a call of the stub in thread_state_stubs.S that has the same effect on the same
// register. Anything unexpected fails the build.

#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <span>
#include <string>
#include <string_view>

#include "allocator/heap/thread_state_layout.h"

namespace {

class ObjectFile {
 public:
  explicit ObjectFile(std::string& bytes) : bytes_(bytes) {}

  std::span<Elf64_Shdr> sections() {
    const auto& header = *reinterpret_cast<Elf64_Ehdr*>(bytes_.data());
    return {reinterpret_cast<Elf64_Shdr*>(&bytes_.at(header.e_shoff)), header.e_shnum};
  }

  template <typename T>
  std::span<T> Contents(const Elf64_Shdr& section) {
    return {reinterpret_cast<T*>(&bytes_.at(section.sh_offset)), section.sh_size / sizeof(T)};
  }

 private:
  std::string& bytes_;
};

// `code` is "mov STATE@gottpoff(%rip), %REGISTER", or the same with add, up to its 32-bit displacement.
bool CallStubInstead(std::span<uint8_t, 3> code, Elf64_Rela& relocation, size_t stubs_symbol) {
  constexpr uint8_t kMov = 0x8b;
  constexpr uint8_t kAdd = 0x03;
  const uint8_t prefix = code[0];
  const uint8_t operation = code[1];
  const uint8_t operands = code[2];
  if ((prefix & ~4U) != 0x48 || (operation != kMov && operation != kAdd) || (operands & 0xc7U) != 5)
    return false;
  const int64_t target = (prefix & 4U) * 2 + operands / 8;
  relocation.r_info = ELF64_R_INFO(stubs_symbol, R_X86_64_PC32);
  relocation.r_addend += (target * 2 + (operation == kAdd ? 1 : 0)) * FARHEAP_STUB_BYTES;
  // A two-byte nop and the opcode of call, so the displacement stays where it is.
  code[0] = 0x66;
  code[1] = 0x90;
  code[2] = 0xe8;
  return true;
}

// Returns what is wrong, or null.
const char* Detach(ObjectFile file) {
  size_t stubs = 0;
  size_t state = 0;
  for (const Elf64_Shdr& section : file.sections()) {
    if (section.sh_type != SHT_SYMTAB) continue;
    const char* names = file.Contents<char>(file.sections()[section.sh_link]).data();
    const auto symbols = file.Contents<Elf64_Sym>(section);
    for (size_t i = 0; i < symbols.size(); ++i) {
      Elf64_Sym& symbol = symbols[i];
      if (std::string_view(names + symbol.st_name) == "farheap_thread_state_stubs") stubs = i;
      if (ELF64_ST_TYPE(symbol.st_info) != STT_TLS) continue;
      if (state != 0) return "it has more than one thread-local variable";
      state = i;
      Elf64_Shdr& image = file.sections()[symbol.st_shndx];
      if (image.sh_type != SHT_PROGBITS || symbol.st_value != 0 || image.sh_size > FARHEAP_STATE_BYTES ||
          image.sh_addralign > FARHEAP_STATE_ALIGNMENT)
        return "its thread-local variable does not fit";
      if (std::ranges::count(file.Contents<uint8_t>(image), FARHEAP_PHASE_UNINITIALIZED) != 1)
        return "its thread-local variable starts out in an unknown way";
      image.sh_flags &= ~Elf64_Xword{SHF_TLS};
      symbol.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT);
    }
  }
  if (stubs == 0 || state == 0) return "a symbol is missing";
  for (const Elf64_Shdr& section : file.sections()) {
    if (section.sh_type != SHT_RELA) continue;
    const auto code = file.Contents<uint8_t>(file.sections()[section.sh_info]);
    for (Elf64_Rela& relocation : file.Contents<Elf64_Rela>(section)) {
      if (ELF64_R_SYM(relocation.r_info) != state) continue;
      if (ELF64_R_TYPE(relocation.r_info) != R_X86_64_GOTTPOFF ||
          !CallStubInstead(code.subspan(relocation.r_offset - 3).first<3>(), relocation, stubs))
        return "it reaches its thread-local variable in an unknown way";
    }
  }
  return nullptr;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::ifstream input(argv[1], std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(input), {});
  if (const char* error = bytes.starts_with(ELFMAG) ? Detach(ObjectFile(bytes)) : "it is no object file") {
    std::fprintf(stderr, "cannot use this jemalloc: %s; use that of Debian 12\n", error);
    return 1;
  }
  return (std::ofstream(argv[1], std::ios::binary) << bytes).flush() ? 0 : 1;
}
