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
  Requests(Ledger& ledger, Orders& orders, Evictor& evictor, Fetcher& fetcher, Layout& layout,
           Statistics& statistics, std::function<void(bool)> report)
      : ledger_(ledger),
        orders_(orders),
        evictor_(evictor),
        fetcher_(fetcher),
        layout_(layout),
        statistics_(statistics),
        report_(std::move(report)) {}

  static bool IsSignal(const Space& space, PageNumber number) {
    return number - space.signal_pages < kSignalPages;
  }
  // A fault on a signal page. False if it has to be tried again.
  bool Signal(Space& space, PageNumber number, pid_t thread);

 private:
  bool Answer(Space& space, Mailbox& mailbox);
  bool GoWithoutAgent(Space& space, pid_t thread);
  bool DiscardPages(Space& space, PageRange pages);
  bool Forget(Space& space, PageRange pages);
  void Adopt(Space& space, PageRange pages);
  bool Pause(Space& space);
  bool BringHome(Space& space, PageRange pages);
  bool MakeWritable(Space& space, PageRange pages);
  void Resume(Space& space, bool forked);

  Ledger& ledger_;
  Orders& orders_;
  Evictor& evictor_;
  Fetcher& fetcher_;
  Layout& layout_;
  Statistics& statistics_;
  std::function<void(bool)> report_;
};

}  // namespace farheap
