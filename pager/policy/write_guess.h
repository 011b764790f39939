#pragma once

#include "pager/policy/success_rate.h"
#include "pager/policy/tuning.h"

namespace farheap {

// Whether pages that are fetched for reading should come writable. A writable page has to be compared with
// its stored copy when it leaves. A write-protected one costs a fault if it is written, which is far more.
// Only a protected page shows whether it is written, since a write may be undone, so a sample always is
// protected.
class WriteGuess {
 public:
  // Without `compared` a writable page is stored again even if it has not changed.
  bool Writable(bool compared) {
    return ++fetches_ % kTuning.sample_writes_every != 0 &&
           written_.chance() > (compared ? kTuning.worth_comparing : kTuning.worth_storing_again);
  }
  void Protected() { written_.Try(); }
  void Written() { written_.Succeed(); }

 private:
  SuccessRate written_;
  uint32_t fetches_ = 0;
};

}  // namespace farheap
