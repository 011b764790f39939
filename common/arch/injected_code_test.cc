#include "common/arch/injected_code.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <new>

#include "tests/catch.h"

namespace farheap {
namespace {

constexpr uint64_t kSavedResult = 1000;
constexpr uint64_t kAddedBefore = 7;

// Runs one entry to its end, as a thread does whose tracer has died. Returns the rax that it goes on with.
uint64_t RunAlone(InjectedCode::Entry entry, uint64_t call) {
  void* page = mmap(nullptr, sizeof(InjectedCode), PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(page != MAP_FAILED);
  InjectedCode& code = *new (page) InjectedCode{.saved = {.rax = kSavedResult}};
  uint64_t added = kAddedBefore;
  const uint8_t* start = &code.instructions.at(entry);
  uint64_t* way_back = &code.saved.rip;
  int64_t argument = -1;
  asm volatile("lea 1f(%%rip), %%rcx; mov %%rcx, (%%rdx); jmp *%%rsi; 1:"
               : "+a"(call), "+b"(added), "+S"(start), "+d"(way_back), "+D"(argument)
               :
               : "rcx", "r8", "r9", "r10", "r11", "r12", "r13", "memory");
  munmap(page, sizeof(InjectedCode));
  return call;
}

TEST_CASE("a thread whose tracer has died gets nothing of the pager's own calls") {
  const InjectedCode::Entry entry = GENERATE(InjectedCode::kClone, InjectedCode::kCall);
  CHECK(RunAlone(entry, SYS_getpid) == kSavedResult + kAddedBefore);
  CHECK(RunAlone(entry, SYS_close) == kSavedResult + kAddedBefore);
}

TEST_CASE("it gets the result of a call that continues its own, unless that is an error") {
  CHECK(RunAlone(InjectedCode::kContinue, SYS_getpid) == kSavedResult + kAddedBefore + getpid());
  CHECK(RunAlone(InjectedCode::kContinue, SYS_close) == kSavedResult + kAddedBefore);
}

}  // namespace
}  // namespace farheap
