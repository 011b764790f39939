#include "pager/core/evict/hit_scanner.h"

namespace farheap {
namespace {

// From the start of one round to the next. A job that evicts quickly gets as many as the port will do.
constexpr Duration kBetweenRounds = std::chrono::seconds(1);
constexpr Duration kBetweenRoundsWhileAsleep = std::chrono::seconds(8);
constexpr PageCount kMostVisited = 32768;
// A hundred times what it costs to visit an entry.
constexpr Duration kRestForAVisit = std::chrono::nanoseconds(400);
// A longer gap may hold another mapping, such as a file's.
constexpr PageCount kLongestGap = 512;
constexpr uint64_t kHugePagePages = kPageTableSpan / kPageSize;

}  // namespace

void HitScanner::Start(HitPort& port, Time time, PageCount fewest) {
  port_ = &port;
  fewest_ = fewest;
  next_round_at_ = time;
}

bool HitScanner::WorthScanning() const {
  return rounds_ > 0 || job_.budget.resident() > fewest_ ||
         std::ranges::any_of(job_.spaces.all(),
                             [&](const AddressSpace* space) { return space->uncharged() > fewest_; });
}

uint64_t HitScanner::EvictedForRoom() const {
  return job_.statistics.pages_evicted -
         std::min(job_.statistics.pages_evicted, job_.statistics.pages_reclaimed);
}

Time HitScanner::Deadline() const {
  if (port_ == nullptr) return Time::max();
  const bool quick =
      rounds_ > 0 && EvictedForRoom() > evicted_before_round_ + job_.budget.pages().value() / 64;
  const Time due_at = std::max({rested_at_, quick ? Time() : next_round_at_, port_->ReadyAt()});
  return due_at > job_.now || WorthScanning() ? due_at : Time::max();
}

void HitScanner::Run() {
  if (job_.now < Deadline()) return;
  if (std::exchange(next_round_at_, Time()) != Time()) {
    round_began_at_ = job_.now;
    evicted_before_round_ = EvictedForRoom();
  }
  AddressSpace* space = NextSpace();
  if (space == nullptr) return EndRound();
  const PageRange slice = NextSlice(*space);
  if (slice.empty()) return;
  asked_ = {space->id(), slice.begin};
  // Evicting will split the huge pages anyway, and only small ones show which of their parts are in use.
  port_->Ask(*space, slice,
             rounds_ == 0 && (job_.budget.elastic() || space->uncharged() > job_.budget.free_pages()));
}

AddressSpace* HitScanner::NextSpace() {
  AddressSpace* space =
      job_.spaces.FirstFrom(next_.page == kAllPages.end ? NextId(next_.space) : next_.space);
  while (space != nullptr && space->agent() == nullptr) space = job_.spaces.FirstFrom(NextId(space->id()));
  if (space != nullptr && space->id() != next_.space) next_ = {space->id(), {}};
  return space;
}

PageRange HitScanner::NextSlice(const AddressSpace& space) {
  PageRange slice;
  PageCount skipped;
  PageNumber limit = kAllPages.end;
  next_.page =
      space.pages().VisitWhile({next_.page, kAllPages.end}, [&](PageNumber number, const Page& page) {
        if (!slice.empty() && (number >= limit || number - slice.end > kLongestGap)) return false;
        if (!job_.HasOwnFrame(space, number) && !page.is(PageState::kResidentUncharged)) {
          if (page.is(PageState::kResident)) job_.policy.ForgetLooks(page.frame());
          return !slice.empty() || (skipped += 1) < kMostVisited;
        }
        if (slice.empty()) {
          slice.begin = number;
          // The kernel would split a huge page that the slice cuts.
          limit = number + HitPort::kMostPages - PageCount(Index(number) % kHugePagePages);
        }
        slice.end = number + 1;
        return true;
      });
  rested_at_ = job_.now + kRestForAVisit * static_cast<Duration::rep>(skipped.value());
  return slice;
}

void HitScanner::OnHits(std::span<const PageUse> uses) {
  const std::optional<PageKey> first = std::exchange(asked_, std::nullopt);
  if (uses.empty()) job_.policy.ForgetAllLooks();
  if (!first) return;
  AddressSpace& space = *job_.spaces.Find(first->space);
  const PageRange pages{first->page, first->page + PageCount(uses.size())};
  space.pages().VisitAll(pages, [&](PageNumber number, const Page& page) {
    const PageUse use = uses[(number - pages.begin).value()];
    if (use == PageUse::kUnknown) return;
    if (job_.HasOwnFrame(space, number)) {
      job_.policy.OnLook(page.frame(), use == PageUse::kUsed);
    } else if (page.is(PageState::kResidentUncharged) && space.pages().HoldsAlone(number)) {
      PageStates::NoteLook(space.pages().Get(number), use == PageUse::kUsed);
    }
    saw_use_ = saw_use_ || use == PageUse::kUsed;
  });
}

void HitScanner::EndRound() {
  next_ = {};
  if (++rounds_ == 2) job_.charge_from = {};
  between_rounds_ = std::exchange(saw_use_, false) ? kBetweenRounds
                                                   : std::clamp<Duration>(2 * between_rounds_, kBetweenRounds,
                                                                          kBetweenRoundsWhileAsleep);
  next_round_at_ = round_began_at_ + between_rounds_;
}

void HitScanner::Forget(SpaceId space) {
  if (asked_ && asked_->space == space) asked_.reset();
}

}  // namespace farheap
