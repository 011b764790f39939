#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "pager/policy/tuning.h"

namespace farheap {

// Chooses between evicting by age and evicting by heat. Age is right for most programs, but in a loop that
// does not fit, the oldest page is the next that is needed. So a few victims are always taken the other way,
// and the way whose victims come back later wins.
class VictimDuel {
 public:
  // For the next victim, when either way would give one.
  bool ChooseAge(size_t capacity) {
    // The choice holds for a batch, which keeps runs whole.
    if (choices_ % kBatch == 0) {
      const bool age_wins = ways_[1].cost() <= ways_[0].cost();
      by_age_ = age_wins != (choices_ / kBatch % kTuning.try_other_way_every == 1);
    }
    if (++choices_ % (capacity / 2 + 1) == 0) {
      for (Way& way : ways_) way = {way.victims / 2, way.returns / 2};
    }
    ++ways_[by_age_ ? 1 : 0].victims;
    return by_age_;
  }
  // `weight` is larger the sooner the page is back.
  void OnReturn(bool by_age, double weight) { ways_[by_age ? 1 : 0].returns += weight; }

 private:
  static constexpr uint64_t kBatch = 32;

  struct Way {
    double cost() const { return returns / (victims + 1); }

    double victims = 0;
    double returns = 0;
  };

  std::array<Way, 2> ways_{};  // By heat, and by age.
  uint64_t choices_ = 0;
  bool by_age_ = true;
};

}  // namespace farheap
