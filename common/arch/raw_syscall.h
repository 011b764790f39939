#pragma once

#include <sys/syscall.h>

#include <cstdint>
#include <type_traits>

#ifndef __x86_64__
#error "farheap runs on x86-64 only"
#endif

namespace farheap {

template <typename T>
long SyscallWord(T value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

// A system call that touches neither libc nor errno and is no cancellation point. Failure is -errno.
template <typename... Args>
long RawSyscall(long number, Args... args) {
  const long word[6] = {SyscallWord(args)...};
  register long r10 asm("r10") = word[3];
  register long r8 asm("r8") = word[4];
  register long r9 asm("r9") = word[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(word[0]), "S"(word[1]), "d"(word[2]), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

// For calls such as mmap, whose good results can look negative.
constexpr bool SyscallFailed(long result) { return result < 0 && result > -4096; }

}  // namespace farheap
