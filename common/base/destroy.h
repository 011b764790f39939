#pragma once

namespace farheap {

// A deleter for `std::unique_ptr` that calls a C library's function.
template <auto kDestroy>
struct Destroy {
  void operator()(auto* object) const { kDestroy(object); }
};

}  // namespace farheap
