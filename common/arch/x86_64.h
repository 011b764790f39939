#pragma once

// All assembly but that of system calls. None of it needs libc.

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

inline long double RoundToNearest(long double x) {
  asm("frndint" : "+t"(x));
  return x;
}

inline long double PowerOfTwo(long double power) {
  const long double whole = RoundToNearest(power);
  long double result = 0;
  asm("f2xm1" : "=t"(result) : "0"(power - whole));
  asm("fscale" : "=t"(result) : "0"(result + 1), "u"(whole));
  return result;
}

inline long double NaturalLog(long double x) {
  asm("fldln2; fxch; fyl2x" : "+t"(x) : : "st(7)");
  return x;
}

}  // namespace farheap
