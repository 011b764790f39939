#pragma once

#include <cstddef>
#include <cstdint>

namespace farheap {

// How long a page stays, from how quickly it came back. A page in use returns soon after it leaves, so its
// absences are samples of how often it is used; heat is their moving average, and doubles the stay with
// each unit. The constants are fitted to traces of real programs, with tools/simulate.
class Heat {
 public:
  // A stay is below this many ticks.
  static constexpr uint32_t kTicks = 2048;

  Heat() = default;
  static Heat OfNewPage();
  static Heat Unpack(uint16_t packed);
  uint16_t Pack() const;

  // `absence` is in evictions, and `capacity` in pages.
  Heat AfterMiss(uint32_t absence, size_t capacity) const;
  // Weaker evidence: nobody has asked for the page yet.
  Heat AfterPrefetch(uint32_t absence, size_t capacity) const;
  Heat AfterHit() const;
  // A step lower, which parts the page from others of its heat.
  Heat Cooled() const;
  // Whether keeping two neighbours together is worth more than their difference.
  bool Resembles(Heat other) const;

  uint16_t Stay() const;

 private:
  explicit Heat(float value);

  float value_ = 0;
};

}  // namespace farheap
