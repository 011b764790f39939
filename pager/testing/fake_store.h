#pragma once

#include <map>

#include "client/store.h"
#include "pager/testing/contents.h"
#include "pager/testing/scheduler.h"

namespace farheap::testing {

// A store in memory, whose fetches can be late and out of order, and which can be busy, full or lose a page.
class FakeStore final : public Store {
 public:
  explicit FakeStore(Scheduler& scheduler) : scheduler_(scheduler) {}

  Duration longest_delay{};
  size_t buffers = 64;
  uint64_t free_pages = UINT32_MAX;
  bool busy = false;
  bool full = false;
  bool loses_next_fetch = false;

  const std::vector<uint32_t>& references() const { return references_; }
  uint64_t ValueOf(Slot slot) const { return values_[Live(slot)]; }
  bool Ready() const { return !under_way_.empty() && under_way_.begin()->first <= scheduler_.now(); }

  size_t write_credits() const override { return busy || full ? 0 : 1024; }
  bool Full() const override { return full; }
  Slot Put(const NewPage& page) override {
    if (free_.empty()) {
      free_.push_back(values_.size());
      values_.push_back(0);
      references_.push_back(0);
    }
    const size_t slot = free_.back();
    free_.pop_back();
    values_[slot] = Condense(page.bytes.data());
    Check(!page.digest || (in_batch_ && (*page.digest)[0] == values_[slot]), "a digest is of its page");
    if (page.digest) batch_.emplace_back(values_[slot], page.bytes);
    references_[slot] = 1;
    return static_cast<Slot>(slot);
  }
  std::optional<Slot> Replace(Slot slot, const NewPage& page) override {
    return values_[Live(slot)] == Condense(page.bytes.data()) ? std::nullopt : Store::Replace(slot, page);
  }
  Stored PutOnce(Slot slot, const NewPage& page, uint32_t place) override {
    const uint64_t value = Condense(page.bytes.data());
    if (slot != Slot::kNone && values_[Live(slot)] == value) return {slot, false};
    if (slot != Slot::kNone) Release(slot);
    Slot& known = put_once_[value ^ (uint64_t{place} << 32U)];
    if (references_[static_cast<size_t>(known)] == 0 || values_[Live(known)] != value)
      return {known = Put(page), true};
    Retain(known);
    return {known, false};
  }
  // The real store reads the pages of a batch at its start and again at its end.
  void StartBatch(std::span<NewPage> pages) override {
    for (NewPage& page : pages) page.digest = {Condense(page.bytes.data())};
    in_batch_ = true;
  }
  void EndBatch() override {
    for (const auto& [value, bytes] : std::exchange(batch_, {}))
      Check(Condense(bytes.data()) == value, "the pages of a batch stay as they are");
    in_batch_ = false;
  }

  void Retain(Slot slot) override { ++references_[Live(slot)]; }
  bool Shared(Slot slot) override { return references_[Live(slot)] > 1; }
  void Release(Slot slot) override {
    if (--references_[Live(slot)] == 0) free_.push_back(static_cast<size_t>(slot));
  }

  bool Fetch(std::span<const Slot> slots, uint64_t tag, Urgency urgency) override {
    Check(!in_batch_ && slots.size() <= longest_fetch(), "a fetch keeps to the store's limits");
    if (held_.size() >= (urgency == Urgency::kDemand ? buffers : buffers / 2)) return false;
    std::vector<std::byte>& bytes = held_[++last_buffer_];
    bytes.resize(slots.size() * kPageSize);
    for (size_t i = 0; i < slots.size(); ++i) Expand(values_[Live(slots[i])], &bytes[i * kPageSize]);
    if (loses_next_fetch) loss_ = Error{"a page is lost"};
    const Duration delay(longest_delay == Duration() ? 0 : scheduler_.Below(longest_delay.count()));
    under_way_.emplace(
        scheduler_.now() + delay,
        Arrival{tag, bytes, std::span(kAllLost).first(loses_next_fetch ? slots.size() : 0), last_buffer_});
    return true;
  }
  size_t Poll(std::span<Arrival> arrivals) override {
    size_t count = 0;
    while (count < arrivals.size() && Ready())
      arrivals[count++] = under_way_.extract(under_way_.begin()).mapped();
    return count;
  }
  void Recycle(const Arrival& arrival) override {
    Check(held_.erase(arrival.buffer) == 1, "a buffer is recycled once");
  }

  std::optional<Duration> PrepareToSleep() override {
    return Ready() ? std::optional(Duration()) : std::nullopt;
  }
  int wake_fd() const override { return -1; }
  const std::optional<Error>& LossReason() const override { return loss_; }
  uint64_t FreePages() const override { return full ? 0 : free_pages; }
  StoreCounters Counters() const override { return {.pages = values_.size() - 1 - free_.size()}; }
  std::vector<ServerReport> Servers() const override { return {}; }

 private:
  static constexpr auto kAllLost = [] {
    std::array<bool, kMaxFetchPages> lost{};
    lost.fill(true);
    return lost;
  }();

  size_t Live(Slot slot) const {
    Check(references_.at(static_cast<size_t>(slot)) > 0, "a slot is used only until its last release");
    return static_cast<size_t>(slot);
  }

  Scheduler& scheduler_;
  std::vector<uint64_t> values_{0};
  std::vector<uint32_t> references_{0};
  std::vector<size_t> free_;
  std::map<uint64_t, Slot> put_once_;
  std::map<uint32_t, std::vector<std::byte>> held_;
  std::multimap<Time, Arrival> under_way_;
  std::vector<std::pair<uint64_t, PageBytes>> batch_;
  bool in_batch_ = false;
  uint32_t last_buffer_ = 0;
  std::optional<Error> loss_;
};

}  // namespace farheap::testing
