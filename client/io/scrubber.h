#pragma once

#include "client/io/reader.h"

namespace farheap::client {

// Slowly reads every piece of every page. A spoilt piece is then repaired while the others are still good,
// instead of being found when it is the last one left. It does nothing without redundancy.
class Scrubber {
 public:
  Scrubber(PageDirectory& directory, Reader& reader, const ScrubPace& pace)
      : directory_(directory), reader_(reader), pace_(pace), next_at_(directory.clock() + pace.first_after) {}

  void Poll(Time now) {
    if (reading_ || now >= deadline()) Work(now);
  }
  // When Poll next has work. A fetch that is under way wakes the store by itself.
  Time deadline() const;

 private:
  void Work(Time now);
  bool IsWhole(Location location) const;

  PageDirectory& directory_;
  Reader& reader_;
  const ScrubPace pace_;
  Time next_at_;
  bool reading_ = false;
  uint32_t cursor_ = 0;
  // A page is read from as many pieces as it needs, starting with this one. A pass has several such rounds.
  size_t first_piece_ = 0;
};

}  // namespace farheap::client
