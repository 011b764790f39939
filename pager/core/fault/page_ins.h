#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "pager/core/state/page_states.h"
#include "pager/linux/copy_threads.h"

namespace farheap {

// Brings far pages back: reads them from the store, then installs those that are still wanted.
class PageIns {
 public:
  static constexpr size_t kMaxPages = Store::kMaxFetchPages;

  PageIns(PageStates& states, Store& store, Statistics& statistics, size_t helpers);

  // Starts to fetch far pages, among them `missed` if a fault waits. False if buffers are short.
  bool Start(AddressSpace& space, std::span<const PageNumber> pages, std::optional<PageNumber> missed,
             bool writable);
  // True if anything happened. With `alone` it waits for no other thread, which might not get a core.
  bool Run(bool alone);
  // Whether pages have arrived that the kernel would not take yet.
  bool backlog() const { return !arrived_.empty(); }
  // Whether the last miss was answered by the very next poll, as over shared memory.
  bool store_is_synchronous() const { return instant_; }
  void Forget(SpaceId space);

 private:
  struct PageIn {
    AddressSpace* space = nullptr;  // Null once it has ended.
    std::optional<PageNumber> missed;
    bool writable = false;
    uint64_t started_at = 0;  // In polls.
    size_t count = 0;
    uint64_t pending = 0;  // A bit for each page that is still to be dealt with.
    std::array<PageNumber, kMaxPages> pages;
    // Each is retained, so a page that names the same slot holds the same bytes.
    std::array<Slot, kMaxPages> slots;
    Arrival arrival;
  };

  bool Shared(const PageIn& transfer) const;
  bool Install(PageIn& transfer);
  size_t Plan(PageIn& transfer, std::span<Copy> copies);
  void Apply(PageIn& transfer, const Copy& copy);
  void Settle(PageIn& transfer, size_t index, bool installed);
  void Close(PageIn& transfer);

  PageStates& states_;
  Store& store_;
  Statistics& statistics_;
  CopyThreads copy_threads_;
  bool share_work_ = false;
  bool instant_ = false;
  uint64_t polls_ = 0;
  std::vector<PageIn> page_ins_;
  std::vector<PageIn*> free_;
  std::vector<PageIn*> arrived_;
};

}  // namespace farheap
