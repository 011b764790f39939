// All that jemalloc's profiler wants of libm. Loading that library would slow every small command.

#include "allocator/heap/jemalloc.h"

double farheap_je_exp(double x) {
  const long double power = x * 1.442695040888963407360L;
  long double whole = 0;
  long double result = 0;
  asm("frndint" : "=t"(whole) : "0"(power));
  asm("f2xm1" : "=t"(result) : "0"(power - whole));
  asm("fscale" : "=t"(result) : "0"(result + 1), "u"(whole));
  return static_cast<double>(result);
}

double farheap_je_log(double x) {
  long double result = 0;
  asm("fldln2; fxch; fyl2x" : "=t"(result) : "0"(static_cast<long double>(x)) : "st(7)");
  return static_cast<double>(result);
}

double farheap_je_round(double x) {
  long double result = 0;
  asm("frndint" : "=t"(result) : "0"(static_cast<long double>(x)));
  return static_cast<double>(result);
}
