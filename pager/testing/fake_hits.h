#pragma once

#include "pager/core/engine.h"
#include "pager/testing/fake_memory.h"

namespace farheap::testing {

// Reads and clears the accessed bits of a fake address space, no faster than the real port would.
class FakeHits final : public HitPort {
 public:
  // Each page that is present uses up `time_for_a_look`, and any other a sixteenth of that.
  FakeHits(Scheduler& scheduler, Duration time_for_a_look)
      : scheduler_(scheduler), time_for_a_look_(time_for_a_look) {}

  Time ReadyAt() const override { return asked_ ? Time::max() : ready_at_; }
  void Ask(const AddressSpace& space, PageRange pages, bool /*split*/) override {
    Check(!asked_ && pages.size() <= kMostPages, "the pager asks about one slice at a time");
    asked_ = {space.id(), pages};
  }

  std::optional<SpaceId> asked_of() const { return asked_ ? std::optional(asked_->first) : std::nullopt; }
  // There has to be a question. Without `memory`, the answer is made up.
  void Answer(Engine& engine, FakeMemory* memory) {
    const PageRange pages = std::exchange(asked_, std::nullopt).value().second;
    uses_.clear();
    for (PageNumber number = pages.begin; number < pages.end; ++number)
      uses_.push_back(memory != nullptr ? Look((*memory)[number].entry)
                                        : static_cast<PageUse>(scheduler_.Below(3)));
    const ptrdiff_t absent = std::ranges::count(uses_, PageUse::kUnknown);
    ready_at_ = scheduler_.now() + time_for_a_look_ * (std::ssize(uses_) - absent + absent / 16);
    engine.OnHits(uses_);
  }

 private:
  static PageUse Look(FakePage::Entry& entry) {
    if (!entry.present) return PageUse::kUnknown;
    return std::exchange(entry.accessed, false) ? PageUse::kUsed : PageUse::kUnused;
  }

  Scheduler& scheduler_;
  const Duration time_for_a_look_;
  std::optional<std::pair<SpaceId, PageRange>> asked_;
  Time ready_at_;
  std::vector<PageUse> uses_;
};

}  // namespace farheap::testing
