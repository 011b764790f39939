// Uses every form of new and delete, and checks that their blocks are in malloc's heap and that they fail as
// the standard says.
#include <malloc.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

#define CHECK(condition) ((condition) ? (void)0 : (std::printf("not true: %s\n", #condition), std::exit(1)))

// Clang declares the sized forms only when it is asked to.
#ifndef __cpp_sized_deallocation
void operator delete(void*, size_t) noexcept;
void operator delete[](void*, size_t) noexcept;
void operator delete(void*, size_t, std::align_val_t) noexcept;
void operator delete[](void*, size_t, std::align_val_t) noexcept;
#endif

namespace {

constexpr size_t kSize = 3000;
constexpr std::align_val_t kAlignment{1024};

struct Form {
  void* (*make)(size_t);
  void (*release)(void*);
  size_t alignment;
  bool throws;
};

const Form kForms[] = {
    {[](size_t n) { return operator new(n); }, [](void* p) { operator delete(p); }, 16, true},
    {[](size_t n) { return operator new[](n); }, [](void* p) { operator delete[](p); }, 16, true},
    {[](size_t n) { return operator new(n); }, [](void* p) { operator delete(p, kSize); }, 16, true},
    {[](size_t n) { return operator new[](n); }, [](void* p) { operator delete[](p, kSize); }, 16, true},
    {[](size_t n) { return operator new(n, std::nothrow); },
     [](void* p) { operator delete(p, std::nothrow); }, 16, false},
    {[](size_t n) { return operator new[](n, std::nothrow); },
     [](void* p) { operator delete[](p, std::nothrow); }, 16, false},
    {[](size_t n) { return operator new(n, kAlignment); }, [](void* p) { operator delete(p, kAlignment); },
     1024, true},
    {[](size_t n) { return operator new[](n, kAlignment); },
     [](void* p) { operator delete[](p, kAlignment); }, 1024, true},
    {[](size_t n) { return operator new(n, kAlignment); },
     [](void* p) { operator delete(p, kSize, kAlignment); }, 1024, true},
    {[](size_t n) { return operator new[](n, kAlignment); },
     [](void* p) { operator delete[](p, kSize, kAlignment); }, 1024, true},
    {[](size_t n) { return operator new(n, kAlignment, std::nothrow); },
     [](void* p) { operator delete(p, kAlignment, std::nothrow); }, 1024, false},
    {[](size_t n) { return operator new[](n, kAlignment, std::nothrow); },
     [](void* p) { operator delete[](p, kAlignment, std::nothrow); }, 1024, false},
};

int handler_calls = 0;

void GiveUpOnThirdCall() {
  if (++handler_calls == 3) throw std::bad_alloc();
}

void CheckFailure(const Form& form, size_t size) {
  try {
    CHECK(form.make(size) == nullptr && !form.throws);
  } catch (const std::bad_alloc&) {
    CHECK(form.throws);
  }
}

void CheckBlocks(const Form& form) {
  std::vector<char*> blocks(6000);
  for (char*& block : blocks) std::memset(block = static_cast<char*>(form.make(kSize)), 7, kSize);
  for (size_t i = 0; i < blocks.size(); ++i) {
    CHECK(reinterpret_cast<uintptr_t>(blocks[i]) % form.alignment == 0 && blocks[i][kSize - 1] == 7);
    CHECK(malloc_usable_size(blocks[i]) >= kSize && malloc_usable_size(blocks[i]) < 2 * kSize);
    // Programs mix the two families, and get away with it where one allocator has both.
    i % 2 == 0 ? form.release(blocks[i]) : std::free(blocks[i]);
  }
  form.release(aligned_alloc(form.alignment, kSize));
}

}  // namespace

int main() {
  for (const Form& form : kForms) {
    CheckBlocks(form);
    CheckFailure(form, SIZE_MAX / 4);
    handler_calls = 0;
    std::set_new_handler(GiveUpOnThirdCall);
    CheckFailure(form, SIZE_MAX / 4);
    CHECK(handler_calls == 3);
    std::set_new_handler(nullptr);
  }
  std::puts("ok");
}
