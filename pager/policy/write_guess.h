#pragma once

#include "pager/policy/success_rate.h"
#include "pager/policy/tuning.h"

namespace farheap {

// Whether pages that are fetched for reading should come writable. A writable page has to be compared with
// its stored copy when it leaves. A write-protected one costs a fault if it is written, which is far more.
class WriteGuess {
 public:
  // Without `compared` a writable page is stored again even if it has not changed.
  bool Writable(bool compared) const {
    return changed_.chance() > (compared ? kTuning.worth_comparing : kTuning.worth_storing_again);
  }
  // Whether a page that was fetched for reading changed while it was resident.
  void Note(bool changed) {
    changed_.Try();
    if (changed) changed_.Succeed();
  }

 private:
  SuccessRate changed_;
};

}  // namespace farheap
