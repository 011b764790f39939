#pragma once

#include <cstdint>

#include "pager/policy/success_rate.h"
#include "pager/policy/tuning.h"

namespace farheap {

// Whether pages that are fetched for reading will be written too. Write protection saves storing a page
// that stays clean, and costs a fault on one that does not. A steady sample of the fetches is always
// protected, and the others come writable while most pages of the sample get written.
class WriteGuess {
 public:
  enum class Choice : uint8_t { kProtect, kSample, kWritable };

  Choice ForFetch() {
    if (++fetches_ % kTuning.sample_writes_every == 0) return Choice::kSample;
    return written_.chance() > 0.5F ? Choice::kWritable : Choice::kProtect;
  }
  void Sampled() { written_.Try(); }
  void SampleWritten() { written_.Succeed(); }

 private:
  SuccessRate written_;
  uint32_t fetches_ = 0;
};

}  // namespace farheap
