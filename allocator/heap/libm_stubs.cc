// All that jemalloc's profiler wants of libm. Loading that library would slow every small command.

#include "allocator/heap/jemalloc.h"
#include "common/arch/x86_64.h"

double farheap_je_exp(double x) {
  return static_cast<double>(farheap::PowerOfTwo(x * 1.442695040888963407360L));
}
double farheap_je_log(double x) { return static_cast<double>(farheap::NaturalLog(x)); }
double farheap_je_round(double x) { return static_cast<double>(farheap::RoundToNearest(x)); }
