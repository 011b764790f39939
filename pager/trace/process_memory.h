#pragma once

#include <sys/types.h>

#include <array>
#include <map>
#include <span>
#include <vector>

#include "common/base/range.h"
#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap {

// Another process's memory, as it is until the process's next exec. Read-only pages can be written too.
class ProcessMemory {
 public:
  // Some kernels let only the tracer of a thread write read-only pages, and only through that thread: `tid`.
  static Result<ProcessMemory> Open(pid_t pid, pid_t tid = 0);

  bool Read(uint64_t address, std::span<std::byte> into) const;
  bool Write(uint64_t address, std::span<const std::byte> bytes) const;
  // All zeros if it cannot be read.
  template <typename T>
  T Get(uint64_t address) const {
    T value{};
    return Read(address, std::as_writable_bytes(std::span(&value, 1))) ? value : T{};
  }
  template <typename T>
  bool Put(uint64_t address, const T& value) const {
    return Write(address, std::as_bytes(std::span(&value, 1)));
  }

  // An entry of the auxiliary vector, or zero.
  uint64_t Auxiliary(uint64_t key) const;
  // Opens the memory again. False if the process has ended or executed another program.
  bool Reopen(pid_t tid = 0);
  // Keeps other pagers from the process for as long as this object lasts. False if one has come first.
  bool Lock();
  // Bytes that are executable, and that no code or data uses. Each range ends with a page.
  std::vector<ByteRange> FindUnusedCode() const;

 private:
  void FindUnusedCodeIn(uint64_t header, std::vector<ByteRange>& found) const;

  pid_t pid_ = 0;
  Fd file_;
  Fd lock_;
  std::array<uint64_t, 2> random_{};  // The kernel draws these at each exec.
  std::map<uint64_t, uint64_t> auxiliary_;
};

}  // namespace farheap
