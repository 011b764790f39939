#pragma once

#include <cstdint>

#include "pager/policy/success_rate.h"

namespace farheap {

// Whether pages that are fetched for reading will be written too. Write protection saves storing a page
// that stays clean, and costs a fault on one that does not. A steady sample of the fetches is always
// protected, and the others come writable while most pages of the sample get written.
class WriteGuess {
 public:
  enum class Advice : uint8_t { kProtect, kSample, kWritable };

  Advice ForFetch() {
    if (++fetches_ % kSampleEvery == 0) return Advice::kSample;
    return written_.chance() > 0.5F ? Advice::kWritable : Advice::kProtect;
  }
  void Sampled() { written_.Try(); }
  void SampleWritten() { written_.Succeed(); }

 private:
  static constexpr uint32_t kSampleEvery = 16;

  SuccessRate written_;
  uint32_t fetches_ = 0;
};

}  // namespace farheap
