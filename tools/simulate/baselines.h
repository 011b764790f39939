#pragma once

#include <cstddef>
#include <cstdint>

#include "tools/simulate/trace.h"

namespace farheap::simulate {

// The textbook policies. They see every hit, evict one page at a time and never fetch ahead.
enum class Baseline : uint8_t {
  kFifo,
  kLru,
  kBelady,  // Knows the future: no policy can miss less without fetching ahead.
};

// Accesses to far pages. A first touch is no miss.
uint64_t CountMisses(const Trace& trace, size_t budget_pages, Baseline baseline);

}  // namespace farheap::simulate
