#pragma once

// Instructions that C++ has no words for. None of this needs libc.

#include <cstddef>

#include "common/arch/raw_syscall.h"

namespace farheap {

inline void CpuRelax() { __builtin_ia32_pause(); }

inline void CopyBytes(void* to, const void* from, size_t bytes) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

// clone, with the new thread calling `main`, which must not return. Returns what the system call does.
inline long RawClone(long flags, void* stack_top, int (*main)(void*), void* argument) {
  long result = SYS_clone;
  register auto* entry asm("r12") = main;
  register void* word asm("r13") = argument;
  asm volatile(
      "syscall; test %%rax, %%rax; jnz 1f;"
      "xor %%ebp, %%ebp; mov %%r13, %%rdi; call *%%r12; ud2; 1:"
      : "+a"(result)
      : "D"(flags), "S"(stack_top), "r"(entry), "r"(word)
      : "rcx", "r11", "memory");
  return result;
}

}  // namespace farheap
