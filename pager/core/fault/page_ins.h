#pragma once

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "pager/core/state/markers.h"

namespace farheap {

// Brings remote pages back: reads them from the store, then installs those that are still wanted. Only the
// store's buffers limit how many are under way.
class PageIns {
 public:
  // Pages whose page-in has ended, whether or not they were installed.
  struct Ended {
    SpaceId space;
    PageRange pages;
    bool woken;  // They were installed, and the threads that waited for them are running.
  };

  PageIns(JobState& job, PrefetchPolicy& prefetch) : job_(job), prefetch_(prefetch) {}

  struct Purpose {
    std::optional<PageNumber> missed;  // If a fault waits.
    bool write = false;
    bool hinted = false;    // The program says that it will use the pages.
    bool required = false;  // Something waits until the pages are all home.
    // Of all its pages, except that a missed one is admitted as a miss in place of a prefetch.
    Admission admission = Admission::kPrefetch;
  };

  // The most pages for one Start.
  PageCount longest() const { return PageCount(job_.store.longest_fetch()); }
  // Starts to fetch remote pages. False if buffers are short.
  bool Start(AddressSpace& space, std::span<const PageNumber> pages, Purpose purpose);
  // Polls the store, and installs the missed pages that have arrived. `retry` offers the kernel again what it
  // has refused. Without `wake` the caller wakes the threads. True if anything happened.
  bool InstallMissed(bool retry, bool wake);
  // Installs some of the other pages that have arrived: so few that a new fault does not wait long.
  bool InstallAhead(bool retry);
  // What the last of those two calls did.
  std::span<const Ended> ended() const { return ended_; }
  // Whether pages have arrived that are not installed yet.
  bool backlog() const { return !arrived_.empty(); }

  // Has every page of the space that is being fetched.
  std::vector<PageNumber> UnderWay(const AddressSpace& space) const;
  void Forget(SpaceId space);
  // Checks the budget's count of incoming pages, and takes off the references that page-ins hold.
  void CheckInvariants(std::vector<uint32_t>& references) const;

 private:
  struct Entry {
    PageNumber number;
    bool shared;            // Its slot was shared before this fetch retained it.
    bool writable = false;  // It goes in without write protection.
    bool pending = true;    // It is still to be dealt with.
  };
  struct PageIn : Purpose {
    uint64_t tag = 0;
    AddressSpace* space = nullptr;  // Null once it has ended.
    bool refused = false;           // The last try to install it got nowhere.
    size_t pending = 0;
    std::vector<Entry> entries;
    // Each is retained, so a page that names the same slot holds the same bytes.
    std::vector<Slot> slots;
    Arrival arrival;
  };
  // One system call of the batch that is being installed.
  struct Planned {
    PageIn* page_in;
    size_t first;  // Of its entries.
    Copy copy;
    bool probes = false;  // Its one page's marker has yet to be checked.
    int probe_error = EEXIST;
  };
  // How much more a batch may take.
  struct Allowance {
    size_t copies;
    size_t pages;
  };

  // Plans a batch, has the workers copy it, and applies the results.
  bool Install(bool missed, bool retry, bool wake, Allowance allowance);
  void Plan(PageIn& page_in, bool wake, Allowance& allowance);
  bool IsPlanned(const AddressSpace& space, PageNumber number, size_t among) const;
  static NearbyPages PagesNear(const PageIn& page_in, size_t index, size_t most);
  static void Run(Planned& planned);
  void Apply(const Planned& planned);
  void End(PageIn& page_in, size_t first, PageCount count, bool woken);
  void Close(PageIn& page_in);

  JobState& job_;
  PrefetchPolicy& prefetch_;
  std::deque<PageIn> page_ins_;  // By tag.
  std::vector<PageIn*> free_;
  std::array<Arrival, 64> arrivals_;
  std::vector<PageIn*> arrived_;
  std::vector<Planned> planned_;
  std::vector<Ended> ended_;
};

}  // namespace farheap
