#pragma once

#include "pager/testing/fake_memory.h"

namespace farheap::testing {

// The pager's end of a FakeMemory. The program's threads may run before and after each call.
class FakeUserfault final : public MemoryPort, private CallerPort {
 public:
  explicit FakeUserfault(std::shared_ptr<FakeMemory> memory)
      : owner_(std::move(memory)), memory_(*owner_), scheduler_(memory_.scheduler_) {}
  ~FakeUserfault() override { memory_.id.reset(); }

  uint64_t token() const override { return 1; }
  Status Watch(SpaceId id) override {
    memory_.id = id;
    return {};
  }
  Result<size_t> Read(std::span<MemoryEvent> events) override;
  int Register(PageRange pages) override;
  void Fill(Copy& copy) override;
  int Protect(PageRange pages) override;
  int Unprotect(PageRange pages, bool wake) override;
  void Wake(PageRange pages) override;
  int Poison(PageNumber number) override;
  int FindMapping(PageRange pages) override { return Enter(pages); }
  int ZeroIfEmpty(PageNumber number) override;
  bool ReadEntries(PageNumber first, std::span<PageEntry> entries) override;
  bool ReadSharing(PageNumber first, std::span<bool> shared) override;
  std::optional<PageRange> MappingFrom(PageNumber number) override;
  std::optional<ForkAdvice> ReadForkAdvice(PageNumber number) override;
  bool MayHaveOwnUserfault() override { return false; }
  CallerPort& callers() override { return *this; }
  bool KillWithPager(pid_t /*thread*/) override { return memory_.killed_with_pager; }

 private:
  std::optional<std::vector<HeldCall>> Hold(bool must_find) override;
  std::optional<bool> Worked(pid_t thread) override;
  bool Release() override;

  // The checks with which each call starts.
  int Enter(PageRange pages);

  std::shared_ptr<FakeMemory> owner_;
  FakeMemory& memory_;
  Scheduler& scheduler_;
};

}  // namespace farheap::testing
