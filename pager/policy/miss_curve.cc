#include "pager/policy/miss_curve.h"

#include <algorithm>
#include <bit>

namespace farheap {
namespace {

constexpr std::array<uint64_t, 16> kBudgetPercents = {100, 110, 125, 150, 175, 200,  250,  300,
                                                      350, 400, 500, 600, 800, 1200, 1600, 3200};

size_t BinOf(uint32_t absence) {
  const int shift = std::max(static_cast<int>(std::bit_width(absence)) - 4, 0);
  return static_cast<size_t>(shift) * 8 + (absence >> shift);
}

double WidthOf(size_t bin) { return bin < 16 ? 1 : static_cast<double>(uint64_t{1} << (bin / 8 - 1)); }

}  // namespace

void MissCurve::Record(uint32_t absence, bool missed) {
  Bin& bin = bins_[BinOf(absence)];
  ++bin.returns;
  bin.misses += missed ? 1 : 0;
}

MissCurve::Points MissCurve::Estimate(size_t budget_pages, uint64_t evictions) const {
  Points points;
  for (size_t i = 0; i < points.size(); ++i) {
    points[i].budget_pages = budget_pages * kBudgetPercents[i] / 100;
    auto room = static_cast<double>(points[i].budget_pages - budget_pages);
    auto away = static_cast<double>(evictions);
    double misses = 0;
    for (size_t b = 0; b < bins_.size(); ++b) {
      const auto returns = static_cast<double>(bins_[b].returns);
      const double cost = WidthOf(b) * (away - returns / 2) / static_cast<double>(evictions + 1);
      const double kept = cost > room ? room / cost : (room > 0 ? 1 : 0);
      misses += (1 - kept) * static_cast<double>(bins_[b].misses);
      room = std::max(room - cost, 0.0);
      away = std::max(away - returns, 0.0);
    }
    points[i].misses = static_cast<uint64_t>(misses);
  }
  return points;
}

}  // namespace farheap
