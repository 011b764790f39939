#pragma once

#include <cstdint>

namespace farheap {

// How often something has come true of late.
class SuccessRate {
 public:
  SuccessRate() = default;
  explicit SuccessRate(float prior) : successes_(prior * kPriorTrials) {}

  void Try() {
    if (++trials_ < kMemory) return;
    trials_ /= 2;
    successes_ /= 2;
  }
  // May come some trials after its own.
  void Succeed() { ++successes_; }
  float chance() const { return successes_ / trials_; }

 private:
  static constexpr float kPriorTrials = 8;
  static constexpr float kMemory = 128;

  float trials_ = kPriorTrials;
  float successes_ = 0;
};

}  // namespace farheap
