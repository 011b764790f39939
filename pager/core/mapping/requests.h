#pragma once

#include <functional>

#include "pager/core/evict/evictor.h"
#include "pager/core/fault/read_ahead.h"
#include "pager/core/mapping/mapping_events.h"

namespace farheap {

// Answers the calls that a process makes by faulting on its signal pages.
class Requests {
 public:
  // `report(write)` brings the statistics up to date and, if asked, writes their file.
  Requests(PageStates& states, PendingEvictions& orders, Evictor& evictor, ReadAhead& fetcher,
           MappingEvents& mappings, Statistics& statistics, std::function<void(bool)> report)
      : states_(states),
        evictions_(orders),
        evictor_(evictor),
        read_ahead_(fetcher),
        mappings_(mappings),
        statistics_(statistics),
        report_(std::move(report)) {}

  static bool IsSignal(const AddressSpace& space, PageNumber number) {
    return number - space.signal_pages < kSignalPages;
  }
  // A fault on a signal page. False if it has to be tried again.
  bool Signal(AddressSpace& space, PageNumber number, pid_t thread);

 private:
  bool Answer(AddressSpace& space, Mailbox& mailbox);
  bool GoWithoutAgent(AddressSpace& space, pid_t thread);
  bool DiscardPages(AddressSpace& space, PageRange pages);
  bool Forget(AddressSpace& space, PageRange pages);
  void Adopt(AddressSpace& space, PageRange pages);
  bool Pause(AddressSpace& space);
  bool PageInAll(AddressSpace& space, PageRange pages);
  bool MakeWritable(AddressSpace& space, PageRange pages);
  void Resume(AddressSpace& space, bool forked);

  PageStates& states_;
  PendingEvictions& evictions_;
  Evictor& evictor_;
  ReadAhead& read_ahead_;
  MappingEvents& mappings_;
  Statistics& statistics_;
  std::function<void(bool)> report_;
};

}  // namespace farheap
