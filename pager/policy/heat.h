#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "pager/policy/tuning.h"

namespace farheap {

// However cold a page is, it stays until this many others have come in after it.
constexpr size_t ShortestLifetime(size_t capacity_pages) {
  return std::max(capacity_pages / kTuning.shortest_lifetime_divisor,
                  std::min(capacity_pages / 2, kTuning.shortest_lifetime));
}

// How long a page stays, from how quickly it came back. A page in use returns soon after it leaves, so its
// absences are samples of how often it is used; heat is their moving average, and each degree of it doubles
// the lifetime.
class Heat {
 public:
  // A lifetime is below this many ticks.
  static constexpr uint32_t kTicks = 2048;

  constexpr explicit Heat(int packed = 0) : value_(std::clamp(packed, 0, 9 * kDegree)) {}
  static constexpr Heat OfNewPage() { return Heat(Tenths(kTuning.new_page_heat)); }
  constexpr uint16_t packed() const { return static_cast<uint16_t>(value_); }

  // `absence` is in evictions, and `capacity` in pages.
  constexpr Heat AfterMiss(uint32_t absence, size_t capacity) const {
    return After(kTuning.after_miss, absence, capacity);
  }
  // Weaker evidence: nobody has asked for the page yet.
  constexpr Heat AfterPrefetch(uint32_t absence, size_t capacity) const {
    return After(kTuning.after_prefetch, absence, capacity);
  }
  constexpr Heat AfterHit(int tenths) const { return Heat(value_ + Tenths(tenths)); }
  constexpr Heat Cooled() const { return Heat(value_ - kDegree); }
  // Whether keeping two neighbours together is worth more than their difference.
  bool Resembles(Heat other) const { return std::abs(value_ - other.value_) < Tenths(kTuning.similar_heat); }

  // The coldest pages get no lifetime at all. They replace each other while the wheel stands still, so a scan
  // pushes little else out.
  constexpr uint16_t Lifetime() const {
    const int doubled = (kDegree + value_ % kDegree) << (value_ / kDegree);
    return static_cast<uint16_t>(std::max(4 * doubled / kDegree - 14, 0));
  }

 private:
  static constexpr int kDegree = 256;

  static constexpr int Tenths(int tenths) { return tenths * kDegree / 10; }
  constexpr Heat After(Tuning::HeatUpdate weights, uint32_t absence, size_t capacity) const {
    return Heat((weights.old_heat * value_ + weights.score * RefaultScore(absence, capacity) +
                 weights.degrees * kDegree) /
                100);
  }

  // In degrees, along straight lines between the powers of two. This is on the path of every fetched page.
  static constexpr int Log2(uint64_t x) {
    const int whole = static_cast<int>(std::bit_width(x)) - 1;
    return (whole - 1) * kDegree + static_cast<int>(x * kDegree >> whole);
  }

  // Zero for a page that was away while the whole budget turned over once, and a degree for each halving.
  // The bounds keep a single sample from deciding too much.
  static constexpr int RefaultScore(uint64_t absence, uint64_t capacity) {
    return std::clamp(Log2(capacity + 1) - Log2(absence + 1), Tenths(kTuning.least_refault_score),
                      Tenths(kTuning.most_refault_score));
  }

  int value_;
};

}  // namespace farheap
