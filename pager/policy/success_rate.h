#pragma once

namespace farheap {

// The share of recent trials that succeeded.
class SuccessRate {
 public:
  SuccessRate() = default;
  explicit SuccessRate(float prior) : successes_(prior * kPriorTrials) {}

  void Try() {
    if (++trials_ < kMemory) return;
    trials_ /= 2;
    successes_ /= 2;
  }
  // May be called a few trials later.
  void Succeed() { ++successes_; }
  float chance() const { return successes_ / trials_; }

 private:
  static constexpr float kPriorTrials = 8;
  static constexpr float kMemory = 128;

  float trials_ = kPriorTrials;
  float successes_ = 0;
};

}  // namespace farheap
