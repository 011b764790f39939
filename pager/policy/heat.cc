#include "pager/policy/heat.h"

#include <algorithm>
#include <cmath>

namespace farheap {
namespace {

constexpr float kHottest = 9;
constexpr float kPackedUnit = 256;

// Zero for a page that was away while the whole budget turned over once, and one more for each halving.
// The bounds keep a single sample from deciding too much.
float Quickness(uint32_t absence, size_t capacity) {
  return std::clamp(std::log2(static_cast<float>(capacity + 1) / (static_cast<float>(absence) + 1)), -4.0F,
                    5.6F);
}

}  // namespace

Heat::Heat(float value) : value_(std::clamp(value, 0.0F, kHottest)) {}

Heat Heat::OfNewPage() { return Heat(2.4F); }

Heat Heat::Unpack(uint16_t packed) { return Heat(packed / kPackedUnit); }

uint16_t Heat::Pack() const { return static_cast<uint16_t>(value_ * kPackedUnit); }

Heat Heat::AfterMiss(uint32_t absence, size_t capacity) const {
  return Heat(0.42F * value_ + 1.8F * Quickness(absence, capacity) + 2);
}

Heat Heat::AfterPrefetch(uint32_t absence, size_t capacity) const {
  return Heat(0.7F * value_ + 0.55F * Quickness(absence, capacity) - 0.2F);
}

Heat Heat::AfterHit() const { return Heat(value_ + 4); }

Heat Heat::Cooled() const { return Heat(value_ - 1); }

bool Heat::Resembles(Heat other) const { return std::abs(value_ - other.value_) < 2.5F; }

// The coldest pages get no stay at all. They then replace each other while the wheel stands still, so a
// scan pushes little else out.
uint16_t Heat::Stay() const { return static_cast<uint16_t>(std::max(4 * std::exp2(value_) - 14, 0.0F)); }

}  // namespace farheap
