// Far memory for standard containers. Needs C++17.
#ifndef FARHEAP_HPP
#define FARHEAP_HPP

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <new>

#include "farheap.h"

namespace farheap {

// Throws std::bad_alloc on failure; far_last_error says why.
class memory_resource final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    void* block = far_aligned_alloc(alignment, bytes);
    if (block == nullptr) throw std::bad_alloc();
    return block;
  }

  void do_deallocate(void* block, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    far_free(block);
  }

  bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    return dynamic_cast<const memory_resource*>(&other) != nullptr;
  }
};

// The far heap as a resource that is never destroyed, so static containers can use it too.
inline std::pmr::memory_resource* resource() noexcept {
  alignas(memory_resource) static unsigned char storage[sizeof(memory_resource)];
  static auto* const instance = new (storage) memory_resource;
  return instance;
}

template <typename T>
class allocator {
 public:
  using value_type = T;

  allocator() = default;
  template <typename U>
  allocator(const allocator<U>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    if (count > SIZE_MAX / sizeof(T)) throw std::bad_array_new_length();
    return static_cast<T*>(resource()->allocate(count * sizeof(T), alignof(T)));
  }

  void deallocate(T* block, std::size_t /*count*/) noexcept { far_free(block); }
};

template <typename T, typename U>
bool operator==(const allocator<T>& /*a*/, const allocator<U>& /*b*/) noexcept {
  return true;
}

template <typename T, typename U>
bool operator!=(const allocator<T>& /*a*/, const allocator<U>& /*b*/) noexcept {
  return false;
}

}  // namespace farheap

#endif
