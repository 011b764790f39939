#include "swap/volume.h"

#include <algorithm>

#include "client/server_report.h"

namespace farheap::swap {
namespace {

// A write that waits for the store holds up the requests behind it. After this long it is copied aside.
constexpr Duration kLongestStall = std::chrono::milliseconds(1);
// Servers need a moment before they can lend memory that was just released.
constexpr Duration kPatienceWhenFull = std::chrono::seconds(1);

}  // namespace

SwapVolume::Read SwapVolume::StartRead(Pages pages, uint64_t tag, StoredPages& stored) {
  std::array<Slot, kMostReadPages> wanted;
  size_t count = 0;
  for (size_t i = 0; i < pages.size(); ++i) {
    const Slot slot = slots_[pages.begin + i];
    if (slot == kSpoiled) return Read::kFailed;
    stored[i] = slot != Slot::kNone;
    if (stored[i]) wanted[count++] = slot;
  }
  if (count == 0) return Read::kZeros;
  if (!store_.Fetch(std::span(wanted).first(count), tag, Urgency::kDemand)) return Read::kLater;
  pages_fetched_ += count;
  return Read::kFetching;
}

bool SwapVolume::MayWaitHere(Time now) {
  stalled_since_ = stalled_since_.value_or(now);
  return now - *stalled_since_ >= kLongestStall &&
         store_.Counters().held_bytes < kMostWaitingBytes + kBufferBytes / 3;
}

SwapVolume::Write SwapVolume::StartWrite(uint64_t number, PageBytes bytes, Time now) {
  if (IsAllZero(bytes)) {
    Discard({number, number + 1});
    return Write::kZeros;
  }
  if (store_.write_credits() == 0) store_.Poll({});
  const Verdict verdict = JudgeWrites(now);
  if (verdict == Verdict::kFail) return Write::kFailed;
  if (verdict == Verdict::kConfirm) stalled_since_.reset();
  if (verdict == Verdict::kWait && !MayWaitHere(now)) return Write::kLater;
  // The new version can then have the old one's slot and position.
  Discard({number, number + 1});
  Assign({number, number + 1}, store_.Put(bytes));
  ++pages_written_;
  return Write::kStored;
}

SwapVolume::Verdict SwapVolume::JudgeWrites(Time now) {
  const bool takes_more = store_.write_credits() > 0;
  if (takes_more || !store_.Full()) full_since_.reset();
  if (takes_more) return Verdict::kConfirm;
  if (!store_.Full()) return Verdict::kWait;
  full_since_ = full_since_.value_or(now);
  const auto may_return = [](const ServerReport& server) {
    return server.state == "reconnecting" || server.state == "unresponsive";
  };
  return now - *full_since_ < kPatienceWhenFull || std::ranges::any_of(store_.Servers(), may_return)
             ? Verdict::kWait
             : Verdict::kFail;
}

void SwapVolume::Assign(Pages pages, Slot slot) {
  for (Slot& own : std::span(slots_).subspan(pages.begin, pages.size())) {
    if (IsStored(own)) store_.Release(own);
    used_pages_ = used_pages_ - (IsStored(own) ? 1 : 0) + (IsStored(slot) ? 1 : 0);
    own = slot;
  }
}

void SwapVolume::Describe(Json& report) const {
  const StoreCounters counters = store_.Counters();
  report.Set("size_bytes", pages() * kPageSize).Set("used_bytes", used_pages_ * kPageSize);
  report.Set("free_bytes", (pages() - used_pages_) * kPageSize).Set("reserved", counters.reserved);
  report.Set("remote_bytes", counters.remote_bytes).Set("pages_fetched", pages_fetched_);
  report.Set("pages_written", pages_written_).Set("pages_degraded", counters.pages_degraded);
  report.Set("pages_repaired", counters.pages_repaired).Set("checksum_failures", counters.checksum_failures);
  report.Set("loss", store_.LossReason() ? Json(store_.LossReason()->message) : Json());
  report.Set("servers", ServersJson(store_.Servers()));
}

}  // namespace farheap::swap
