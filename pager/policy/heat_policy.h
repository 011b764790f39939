#pragma once

#include <array>
#include <vector>

#include "pager/policy/age_order.h"
#include "pager/policy/heat.h"
#include "pager/policy/victim_duel.h"

namespace farheap {

// Every page first passes through a short queue, so that it is there for the access that brought it. It then
// waits on a timing wheel for the lifetime that its heat earns. The wheel turns only as victims are needed,
// so lifetimes are relative to each other and fit any budget. Where hits are seen, a page can also leave by
// its age.
class HeatPolicy final : public ReplacementPolicy {
 public:
  explicit HeatPolicy(PageCount budget);

  void SetCapacity(PageCount budget) override;
  FrameId Admit(PageKey key, Admission admission, EvictionHistory history) override;
  void Inherit(FrameId frame, FrameId original) override;
  void Touch(FrameId frame) override;
  void Hold(FrameId frame) override;
  void Demote(FrameId frame) override;
  std::optional<FrameId> TakeVictim() override;
  bool TakeAlong(FrameId victim, FrameId neighbour) override;
  void Withdraw(FrameId frame) override;
  void TakeSample(FrameId frame) override { Take(static_cast<uint32_t>(frame), Reason::kSample); }
  void Return(FrameId frame) override;
  bool MayPostpone(FrameId frame) const override;
  void Postpone(FrameId frame) override;
  std::optional<FrameId> TakePostponed() override;
  EvictionHistory Evicted(FrameId frame) override;
  void Forget(FrameId frame) override;
  void Rekey(FrameId frame, PageKey key) override;

  void OnLook(FrameId frame, bool used) override;
  void ForgetLooks(FrameId frame) override { ages_.Remove(frame); }
  void ForgetAllLooks() override { ages_ = {}; }
  void NoteActivity(Duration worked) override { ages_.NoteActivity(worked); }
  std::optional<FrameId> TakeOldest() override;
  bool IsUntried(FrameId frame) const override;
  PageCount seen_pages() const override { return ages_.seen_pages(); }
  PageCount cold_pages() const override {
    return ages_.cold_pages() + PageCount(window_open_ ? 0 : in_window());
  }

  void OpenWindow(PageCount spare) override;
  void CloseWindow() override { window_open_ = false; }
  void MoveToWindow(FrameId frame) override;
  PageCount window_excess() const override {
    return window_open_ ? PageCount(in_window()).Less(PageCount(window_limit_)) : 0;
  }

  PageKey key(FrameId frame) const override {
    const Node& node = nodes_[static_cast<uint32_t>(frame)];
    return {node.space, PageNumber{node.page}};
  }
  double misses_saved_by_a_page() const override { return misses_saved_by_a_page_; }
  size_t candidates() const override { return candidates_; }
  uint32_t evictions() const override { return evictions_; }
  MissCurve::Points miss_curve() const override { return curve_.Estimate(capacity_); }
  MissCurve::SmallerPoints smaller_miss_curve() const override {
    return ages_.EstimateSmaller(PageCount(candidates_), miss_curve().front().misses);
  }

 private:
  using Reason = EvictionHistory::Reason;

  enum class Place : uint8_t {
    kOutside,
    kEntry,
    kWheel,
    kCold,
    kHeld,
    kPostponed,
    kWindow,
    kWindowAgain,  // The pass has needed the page more than once.
    kCount,
  };

  // A frame, or the head of a circular list of frames.
  struct Node {
    void SetHeat(Heat to) {
      heat = to.packed();
      lifetime = to.Lifetime();
    }

    uint64_t page : kPageNumberBits = 0;
    bool missed : 1 = false;  // It came in for a miss, and has had no second chance.
    Reason reason : 3 = Reason::kOther;
    Place place : 4 = Place::kOutside;
    bool postponed : 1 = false;
    uint64_t due : 11 = 0;  // On the wheel: the tick at which its lifetime ends.
    SpaceId space{};
    uint32_t previous = 0;
    uint32_t next = 0;
    uint16_t heat = 0;
    uint16_t lifetime = 0;  // In ticks of the wheel.
  };
  static_assert(sizeof(Node) == 24);

  void Reheat(Node& node, bool missed, EvictionHistory history);
  void CountMiss(SpaceId space, bool close);
  // A page of a space that hardly misses while others lack room.
  std::optional<FrameId> FindIdle();
  uint32_t NextByHeat();
  // The same, but it passes over pages that came in for a miss.
  uint32_t NextUnmissed();
  uint32_t NextOfWindow() const;
  FrameId Take(uint32_t index, Reason reason);
  uint32_t Allocate();
  void Unlink(uint32_t index);
  void Append(uint32_t list, uint32_t index, Place place);
  void Enter(uint32_t index);
  void Schedule(uint32_t index);
  bool Empty(uint32_t list) const { return nodes_[list].next == list; }
  size_t count(Place place) const { return counts_[static_cast<size_t>(place)]; }
  size_t in_window() const { return count(Place::kWindow) + count(Place::kWindowAgain); }

  std::vector<Node> nodes_;
  uint32_t free_ = 0;  // The first of a chain of unused nodes, or zero.
  uint32_t hand_ = 0;
  size_t capacity_ = 0;
  size_t candidates_ = 0;
  std::array<size_t, static_cast<size_t>(Place::kCount)> counts_{};
  size_t entry_limit_ = 0;
  size_t window_limit_ = 0;
  size_t spare_for_window_ = 0;
  bool window_open_ = false;
  std::vector<uint32_t> held_at_;  // By node, in admissions. Empty until there is a hint.
  uint32_t admissions_ = 0;        // Wraps.
  uint32_t evictions_ = 0;         // Wraps.
  uint64_t returns_ = 0;
  // Time is cut into periods by the misses that a budget a few times as large would have saved.
  struct SpaceMisses {
    uint32_t in_this_period = 0;
    uint32_t in_last_period = 0;
  };
  std::array<SpaceMisses, 256> spaces_{};  // By id, folded.
  uint32_t most_misses_ = 0;               // Of any space, in the last period.
  bool several_spaces_ = false;
  uint32_t close_misses_ = 0;
  uint32_t idle_searches_ = 0;  // Each of those misses pays for one.
  uint32_t next_to_check_ = 0;
  Heat run_heat_;
  AgeOrder ages_;
  VictimDuel duel_;
  MissCurve curve_;
  double misses_saved_by_a_page_ = 0;
};

}  // namespace farheap
