#pragma once

#include <map>

#include "pager/core/evict/evictor.h"
#include "pager/core/fault/read_ahead.h"
#include "pager/core/mapping/inherited_pages.h"
#include "pager/core/mapping/proofs.h"

namespace farheap {

// Answers the calls that a process makes by faulting on its signal pages.
class Requests {
 public:
  Requests(JobState& job, Evictor& evictor, ReadAhead& read_ahead, Proofs& proofs, const Forks& forks,
           InheritedPages& inherited)
      : job_(job),
        evictor_(evictor),
        read_ahead_(read_ahead),
        proofs_(proofs),
        forks_(forks),
        inherited_(inherited) {}

  void Add(AddressSpace& space, const MemoryEvent& fault);
  // Goes on with the calls that could not be answered at once. True if any was.
  bool Retry();
  bool retrying() const { return !waiting_.empty(); }
  // The space has lost its agent, and with it the open request.
  void Abandon(SpaceId space) { progress_.erase(space); }
  void Forget(SpaceId space);

 private:
  struct Signal {
    PageKey key;
    pid_t thread;
  };

  // Each returns false if it has to be tried again.
  bool Serve(const Signal& signal);
  bool Answer(AddressSpace& space, Mailbox& mailbox, pid_t thread);
  bool GoWithoutAgent(AddressSpace& space, pid_t thread);
  bool HasRoomForFarPages(const AddressSpace& space, bool for_fork);
  bool DiscardPages(AddressSpace& space, PageRange pages);
  bool ForgetRange(AddressSpace& space, PageRange pages);
  bool Pause(AddressSpace& space);
  bool PageInAll(AddressSpace& space, PageRange pages);
  void MarkDirty(AddressSpace& space, PageRange pages);

  JobState& job_;
  Evictor& evictor_;
  ReadAhead& read_ahead_;
  Proofs& proofs_;
  const Forks& forks_;
  InheritedPages& inherited_;
  bool warned_of_fork_ = false;
  bool warned_of_refused_fork_ = false;
  std::vector<Signal> waiting_;
  // For each request that is under way, the page that it has got to.
  std::map<SpaceId, PageNumber> progress_;
};

}  // namespace farheap
