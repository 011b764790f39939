#pragma once

// When the last descriptor of a userfaultfd closes, far pages read as zeros. An agent ends its process before
// it lets go of its own, but a child may run on without one. So something that belongs to the address space
// has to keep the userfaultfd open too.

#include <array>
#include <span>

#include "common/base/page.h"

namespace farheap {

// The mapping of an io_uring that keeps a socket open. A fork inherits the mapping, and has to inherit this
// record.
struct HoldingRing {
  uint64_t address = 0;
  bool apart = false;  // From the program's memory. If not, the program may have mapped over it.
};

class UserfaultHold {
 public:
  // `aio_pages` are reserved without access, and no fork inherits them.
  UserfaultHold(HoldingRing& ring, std::span<std::byte> aio_pages) : ring_(ring), aio_pages_(aio_pages) {}

  // Makes all the mappings that it expects to need. `fresh` says that no ancestor has done so for this job.
  // These two return 0 or -errno.
  long Prepare(bool fresh, bool filter_allows_ring);
  // `held_by_ring` says that the pager has put the userfaultfd into a socket which a mapped ring keeps open.
  long Hold(int userfault, bool held_by_ring);
  // For an agent that ends. The ring may still serve children, so it stays.
  void Release() const;
  void UnmapRing();
  // For a first join that the pager has broken off. No page is far yet, and the program would wait for ever
  // on a userfaultfd that stayed open with nobody to read it.
  void EmptyNewSocket() const;

  // The ends of that socket, if Prepare has made one. The caller closes them.
  const std::array<int, 2>& sockets() const { return sockets_; }

 private:
  void MapRing();
  long MapAioContext();

  HoldingRing& ring_;
  std::span<std::byte> aio_pages_;
  std::array<int, 2> sockets_{-1, -1};
  uint64_t aio_context_ = 0;
};

}  // namespace farheap
