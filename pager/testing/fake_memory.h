#pragma once

#include <deque>
#include <map>

#include "pager/core/ports.h"
#include "pager/testing/scheduler.h"

namespace farheap::testing {

// The ways in which kernels differ. Odds are one in so many, or zero for never.
struct Quirks {
  bool can_move = true;
  bool can_poison = true;
  bool remap_gives_old_length = false;
  bool fill_replaces_guard = false;
  uint64_t odds_of_short_call = 0;   // A fill or a move stops early.
  uint64_t odds_of_wrong_count = 0;  // A move reports fewer pages than it took.
  uint64_t odds_of_slow_agent = 0;   // The agent loses its core for a while.
  uint64_t odds_of_signal = 0;       // A thread gives up its wait, and faults again.
};

struct FakePage {
  // Neighbours that agree in this are one mapping.
  struct Mapping {
    bool mapped = false;
    bool registered = false;
    bool read_only = false;
    bool dont_fork = false;
    bool wipe_on_fork = false;

    bool was_kept_local = false;  // So a fork may have left it writable. The kernel does not know this.
    bool operator==(const Mapping& other) const { return Flags() == other.Flags(); }
    std::array<bool, 5> Flags() const { return {mapped, registered, read_only, dont_fork, wipe_on_fork}; }
  };

  Mapping mapping;
  bool present = false;
  bool write_protected = false;
  bool shared = false;
  bool pinned = false;
  bool guard = false;
  bool announced_guard = false;  // The pager knows of it, and must never fill it.
  bool poisoned = false;
  bool marker = false;  // Write protection where there is no page.
  bool unused = false;  // Fetched, and not touched since.
  uint64_t value = 0;
};

// What the kernel keeps of one address space, and what it does for that space's threads. A call that waits
// for the pager needs a thread of the Scheduler.
class FakeMemory : public std::enable_shared_from_this<FakeMemory> {
 public:
  static constexpr PageNumber kFirstPage{0x7f0000000 -
                                         200};  // So that it spans two branches of a page table.

  enum class Access : uint8_t { kDone, kFaulted, kSignalled };

  FakeMemory(Scheduler& scheduler, const Quirks& quirks, PageCount pages);

  // Where the program's mappings can be. The signal pages lie above.
  PageRange area() const { return {kFirstPage, signal_pages() - 1}; }
  PageNumber signal_pages() const { return kFirstPage + PageCount(pages_.size() - kSignalPages); }
  FakePage& operator[](PageNumber number);
  // The start of `pages`, as far as it is one mapping or one hole.
  PageRange FirstMapping(PageRange pages);
  template <typename Change>
  void ForEach(PageRange pages, Change change) {
    for (PageNumber number = pages.begin; number < pages.end; ++number) change((*this)[number]);
  }

  // The pager's end.
  std::unique_ptr<MemoryPort> OpenUserfault();
  bool Readable() const;

  Access Try(pid_t thread, PageNumber number, bool write);
  // Returns false if the thread gets SIGSEGV or SIGBUS.
  bool Touch(pid_t thread, PageNumber number, bool write);
  // A refused call raises its event too.
  void Unmap(PageRange pages, FakePage::Mapping replacement, bool refused);
  void DontNeed(PageRange pages);
  // MADV_FREE, which raises the same event and leaves the pages that are there.
  void Free(PageRange pages);
  bool dropping() const { return !dropping_.empty(); }
  // With MREMAP_FIXED. `from` is one mapping.
  void Remap(PageRange from, PageRange to, bool keep_source);
  // Copies the pages at once. The caller then calls AnnounceFork.
  std::shared_ptr<FakeMemory> Fork(bool with_event);
  void AnnounceFork(FakeMemory& child);
  // The threads have been killed. An agent that waited for its remove event drops the pages all the same.
  void AbandonCalls();

  const Quirks& quirks;
  std::optional<SpaceId> id;  // While the pager watches it.
  bool ended = false;
  bool killed_with_pager = false;
  int changing = 0;
  uint64_t fills = 0;  // Of fetched pages.
  uint64_t fetched_pages_used = 0;
  uint64_t moves = 0;

 private:
  class Port;
  struct Fault {
    MemoryEvent event;
    bool read = false;
  };

  bool AnyRegistered(PageRange pages);
  void Raise(MemoryEvent event);
  void Clear(PageRange pages);

  Scheduler& scheduler_;
  std::vector<FakePage> pages_;
  FakePage outside_;
  std::map<pid_t, Fault> faults_;
  std::deque<MemoryEvent> events_;
  uint64_t events_read_ = 0;
  std::vector<PageRange> dropping_;
};

}  // namespace farheap::testing
