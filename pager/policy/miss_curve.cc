#include "pager/policy/miss_curve.h"

#include <algorithm>
#include <bit>

#include "pager/policy/tuning.h"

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

void MissCurve::Left() {
  ++evictions_;
  most_away_ = std::max(most_away_, ++away_);
}

void MissCurve::Returned(uint32_t absence, bool missed) {
  --away_;
  Bin& bin = bins_[BinOf(absence)];
  ++bin.returns;
  bin.misses += missed ? 1 : 0;
}

MissCurve::Points MissCurve::Estimate(size_t budget_pages) const {
  Points points;
  for (size_t i = 0; i < points.size(); ++i) {
    const uint64_t larger = budget_pages * kBudgetPercents[i] / 100;
    const double misses =
        MissesWith(static_cast<double>(budget_pages), static_cast<double>(larger - budget_pages));
    points[i] = {larger, static_cast<uint64_t>(misses)};
  }
  return points;
}

// More room lets every evicted page linger for some further evictions, and saves the misses of those that
// return within that time. Lingering through one more bin costs room for each page that is still away.
double MissCurve::MissesWith(double budget, double extra) const {
  const auto most_away = static_cast<double>(most_away_);
  if (extra >= most_away) return 0;
  // Without hits the policy would evict a page in use under any budget, only less often.
  const double evicted_anyway = kTuning.share_in_use * budget / (budget + extra) * (1 - extra / most_away);

  const auto evictions = static_cast<double>(evictions_);
  double still_away = evictions;
  double absence = 0;
  double room = extra;
  // A pass reads all the far pages, so its misses fall with their number.
  double misses = static_cast<double>(pass_misses_) * (1 - extra / most_away);
  for (size_t b = 0; b < bins_.size(); ++b) {
    const auto returns = static_cast<double>(bins_[b].returns);
    const double cost = WidthOf(b) * std::max(still_away - returns / 2, 1.0) / evictions;
    const double saved =
        std::min(room / cost, 1.0) * (absence < budget * kTuning.straight_back ? 1 - evicted_anyway : 1);
    misses += (1 - saved) * static_cast<double>(bins_[b].misses);
    room = std::max(room - cost, 0.0);
    still_away -= returns;
    absence += WidthOf(b);
  }
  return misses;
}

}  // namespace farheap
