#pragma once

#include <array>
#include <optional>
#include <vector>

#include "pager/core/state/job_state.h"

namespace farheap {

// Brings remote pages back: reads them from the store, then installs those that are still wanted.
class PageIns {
 public:
  static constexpr size_t kMaxPages = Store::kMaxFetchPages;

  // Pages whose page-in has ended, whether or not they were installed.
  struct Ended {
    SpaceId space;
    PageRange pages;
    bool woken;  // They were installed, and the threads that waited for them are running.
  };

  PageIns(JobState& job, PrefetchPolicy& prefetch);

  struct Purpose {
    std::optional<PageNumber> missed;  // If a fault waits.
    bool write = false;
    bool hinted = false;    // The program says that it will use the pages.
    bool required = false;  // Something waits until the pages are all home.
    // Of all its pages, except that a missed one is admitted as a miss in place of a prefetch.
    Admission admission = Admission::kPrefetch;
  };

  // Starts to fetch remote pages. False if buffers are short.
  bool Start(AddressSpace& space, std::span<const PageNumber> pages, Purpose purpose);
  // Polls the store and installs what has arrived. `retry` offers the kernel again what it has refused. With
  // `alone` it waits for no other thread, which might not get a core. True if anything happened.
  bool Run(bool retry, bool alone);
  // What the last Run did.
  std::span<const Ended> ended() const { return ended_; }

  // Whether pages have arrived that are not installed yet.
  bool backlog() const { return !arrived_.empty(); }
  // Has every page of the space that is being fetched.
  std::vector<PageNumber> UnderWay(const AddressSpace& space) const;
  void Forget(SpaceId space);
  // Checks the budget's count of incoming pages, and takes off the references that page-ins hold.
  void CheckInvariants(std::vector<uint32_t>& references) const;

 private:
  struct PageIn : Purpose {
    AddressSpace* space = nullptr;  // Null once it has ended.
    bool refused = false;           // The last try to install it got nowhere.
    size_t count = 0;
    uint64_t writable = 0;  // A bit for each page that goes in without write protection.
    uint64_t shared = 0;    // A bit for each page whose slot was shared before this fetch retained it.
    uint64_t pending = 0;   // A bit for each page that is still to be dealt with.
    std::array<PageNumber, kMaxPages> pages;
    // Each is retained, so a page that names the same slot holds the same bytes.
    std::array<Slot, kMaxPages> slots;
    Arrival arrival;
  };

  bool Install(PageIn& page_in, bool alone);
  size_t Plan(PageIn& page_in, PageCount longest, std::span<Copy> copies);
  void Apply(PageIn& page_in, const Copy& copy);
  void End(PageIn& page_in, size_t first, PageCount count, bool woken);
  void Close(PageIn& page_in);

  JobState& job_;
  PrefetchPolicy& prefetch_;
  std::vector<PageIn> page_ins_;
  std::vector<PageIn*> free_;
  std::vector<PageIn*> arrived_;
  std::vector<Ended> ended_;
};

}  // namespace farheap
