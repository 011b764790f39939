#pragma once

#include <vector>

#include "pager/core/evict/evictor.h"
#include "pager/core/fault/read_ahead.h"
#include "pager/core/mapping/requests.h"

namespace farheap {

// Serves page faults. A fault is only a hint that somebody waits at an address: what happens is decided by
// the page's state at each try, so it does not matter what has changed since the fault was raised.
class FaultHandler {
 public:
  FaultHandler(AddressSpaces& spaces, PageStates& states, PendingEvictions& orders, Evictor& evictor,
               ReadAhead& fetcher, Requests& requests, Statistics& statistics, const Time& now)
      : spaces_(spaces),
        states_(states),
        evictions_(orders),
        evictor_(evictor),
        read_ahead_(fetcher),
        requests_(requests),
        statistics_(statistics),
        now_(now) {}

  void Add(AddressSpace& space, const uffd_msg& message);
  // Tries the waiting faults again. True if any got further.
  bool Retry();
  bool waiting() const { return !waiting_.empty(); }
  // Tells the process to leave a gap between its mapping calls if those keep a fault waiting.
  void NoteEvent(const AddressSpace& space);
  void Forget(SpaceId space);

 private:
  struct Fault {
    PageKey key;
    Time since;
    pid_t thread = 0;  // As its own PID namespace numbers it.
    bool write = false;
    bool protection = false;  // The page was there, write-protected.
    bool by_agent = false;
    bool missed = false;    // It has waited for a far page.
    bool fetching = false;  // Its own transfer will wake it.
    bool waited = false;
  };

  // Each returns true once the fault is dealt with.
  bool Serve(AddressSpace& space, Fault& fault);
  bool Fetch(AddressSpace& space, Fault& fault, const Page& page);
  bool FirstTouch(AddressSpace& space, const Fault& fault);
  bool AllowWrite(AddressSpace& space, PageNumber number, Page& page);
  bool Present(AddressSpace& space, const Fault& fault, Page& page);
  bool CheckPresent(AddressSpace& space, PageNumber number, Page& page);
  bool Lost(AddressSpace& space, PageNumber number, Page& page);
  bool MustWaitForRoom(const Fault& fault) const;

  AddressSpaces& spaces_;
  PageStates& states_;
  PendingEvictions& evictions_;
  Evictor& evictor_;
  ReadAhead& read_ahead_;
  Requests& requests_;
  Statistics& statistics_;
  const Time& now_;
  std::vector<Fault> waiting_;
};

}  // namespace farheap
