#pragma once

#include <deque>
#include <functional>
#include <map>

#include "pager/core/ports.h"
#include "pager/testing/fake_page.h"
#include "pager/testing/scheduler.h"

namespace farheap::testing {

// The ways in which kernels differ. Odds are one in so many, or zero for never.
struct Quirks {
  bool can_move = true;  // Such a kernel keeps markers too.
  bool can_poison = true;
  bool remap_gives_old_length = false;
  bool fill_replaces_guard = false;
  uint64_t odds_of_short_call = 0;      // A fill or a move stops early, or a range cannot be registered.
  uint64_t odds_of_wrong_count = 0;     // A move reports fewer pages than it took.
  uint64_t odds_of_slow_agent = 0;      // The agent loses its core for a while.
  uint64_t odds_of_slow_call = 0;       // So does a thread between two steps of a mapping call.
  uint64_t odds_of_signal = 0;          // A thread gives up its wait, and faults again.
  uint64_t odds_of_hidden_entries = 0;  // The pager cannot read the kernel's page table.
  uint64_t odds_of_hazard = 0;          // A look at the process takes a while, or keeps pages from leaving.
  bool merges_pages = false;            // KSM lifts write protection.
  bool traceable = true;
  size_t workers = 1;
};

// What the kernel keeps of one address space, and what it does for that space's threads. A call that waits
// for the pager needs a thread of the Scheduler.
//
// A mapping call takes effect at once, as under the kernel's lock. Each of its events is queued at any later
// time, so the events of different threads come in any order.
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
  // UFFDIO_WRITEPROTECT. Returns 0 or an errno value.
  int SetProtection(PageRange pages, bool on);

  Access Try(pid_t thread, PageNumber number, bool write);
  // Returns false if the thread gets SIGSEGV or SIGBUS.
  bool Touch(pid_t thread, PageNumber number, bool write);

  // A refused call raises its event too.
  void Unmap(pid_t thread, PageRange pages, FakePage::Mapping replacement, bool refused);
  void DontNeed(pid_t thread, PageRange pages);
  // The agent's MADV_DONTNEED, which must not change what the program reads.
  void Drop(PageRange pages);
  // MADV_FREE, which raises the same event and leaves the pages that are there.
  void Free(pid_t thread, PageRange pages);
  // `from` is one mapping. If `to` is longer, the mapping grows. Unless the call is `fixed`, `to` is free.
  void Remap(pid_t thread, PageRange from, PageRange to, bool keep_source, bool fixed = true);
  // Copies the pages at once. The caller then calls AnnounceFork.
  std::shared_ptr<FakeMemory> Fork(bool with_event);
  void AnnounceFork(pid_t thread, FakeMemory& child);
  // What the kernel does in the background: it drops the page if MADV_FREE allows that, or KSM merges it.
  void Reclaim(PageNumber number);
  // Gives the process its own copy of a page that a fork has shared.
  void Unshare(PageNumber number) {
    FakePage::Entry& entry = (*this)[number].entry;
    if (std::exchange(entry.shared, false)) entry.frame = NewFrame();
  }
  bool Waits(pid_t thread) const { return faults_.contains(thread); }
  // Whether the thread is inside madvise.
  bool Advising(pid_t thread) const;
  // The threads have been killed. An agent that waited for its remove event drops the pages all the same.
  void AbandonCalls();

  const Quirks& quirks;
  std::optional<SpaceId> id;  // While the pager watches it.
  bool ended = false;
  bool killed_with_pager = false;
  int changing = 0;
  PageRange last_unmarked;  // Pages that the agent has just moved, and has not marked.
  // Called when a call has left addresses free, and before its events. Other threads may then get them.
  std::function<void(PageRange)> on_vacated = [](PageRange) {};
  uint64_t fills = 0;  // Of fetched pages.
  uint64_t fetched_pages_used = 0;
  uint64_t moves = 0;
  uint64_t wakes = 0;
  uint64_t searches_for_callers = 0;

 private:
  friend class FakeUserfault;

  struct Fault {
    MemoryEvent event;
    bool read = false;
  };
  struct Call {
    HeldCall arguments;
    uint64_t waits_until = 0;  // So many events have been read.
    bool held = false;
    std::optional<bool> worked;
  };

  bool AnyRegistered(PageRange pages);
  // The thread may lose its core here.
  void Stall();
  void Raise(pid_t thread, MemoryEvent event);
  void Remove(pid_t thread, PageRange pages);
  void Return(pid_t thread, bool worked = true);
  void Clear(PageRange pages);
  uint64_t NewFrame() { return scheduler_.Unique(); }

  Scheduler& scheduler_;
  std::vector<FakePage> pages_;
  FakePage outside_;
  std::map<pid_t, Fault> faults_;
  std::map<pid_t, Call> calls_;
  std::deque<MemoryEvent> events_;
  uint64_t events_read_ = 0;
  PageRange dropping_;
};

}  // namespace farheap::testing
