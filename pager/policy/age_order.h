#pragma once

#include <array>
#include <optional>
#include <vector>

#include "common/base/clock.h"
#include "pager/policy/policy.h"

namespace farheap {

// The candidates in the order of their last known use. It takes no memory until the first look.
class AgeOrder {
 public:
  // Ages count only the time in which the job works.
  void NoteActivity(Duration worked) { worked_ += worked; }
  // Returns true for a hit. The first look at a frame is none, because the fault that brought the page in has
  // set its accessed bit.
  bool OnLook(FrameId frame, bool used);
  // The frame has become a candidate, and has just been used.
  void Add(FrameId frame) {
    if (!nodes_.empty()) Append(kRecentList, Grow(frame));
  }
  void Remove(FrameId frame);

  bool Seen(FrameId frame) const {
    const auto index = static_cast<size_t>(frame);
    return index < nodes_.size() && nodes_[index].seen;
  }
  bool SeenInUse(FrameId frame) const { return Seen(frame) && nodes_[static_cast<size_t>(frame)].ever_used; }
  // Of those that the last look has found unused.
  std::optional<FrameId> oldest_unused() const { return First(kUnusedList); }
  std::optional<FrameId> oldest() const { return oldest_unused() ? oldest_unused() : First(kRecentList); }
  PageCount seen_pages() const { return seen_; }
  // Those that have been unused for long enough to count as cold.
  PageCount cold_pages() const { return cold_; }
  // The misses that the run so far would have had with less than `resident` pages, given those that it had.
  MissCurve::SmallerPoints EstimateSmaller(PageCount resident, uint64_t misses) const;

 private:
  // The first nodes are the heads of two circular lists. No frame has their numbers.
  static constexpr uint32_t kUnusedList = 0;
  static constexpr uint32_t kRecentList = 1;

  struct Node {
    uint32_t previous = 0;
    uint32_t next = 0;
    uint32_t used_at = 0;       // In tenths of a second of work.
    uint16_t unused_looks = 0;  // In a row.
    bool listed : 1 = false;
    bool seen : 1 = false;
    bool ever_used : 1 = false;  // At any look, the first included.
    bool cold : 1 = false;
  };

  // The looks at frames of one age, and how many of those were hits.
  struct AgeClass {
    uint64_t looks = 0;
    uint64_t hits = 0;
  };

  // Makes room for the frame, and returns its index.
  uint32_t Grow(FrameId frame);
  std::optional<FrameId> First(uint32_t list) const;
  void Append(uint32_t list, uint32_t index);
  void Unlink(uint32_t index);

  std::vector<Node> nodes_;
  Duration worked_{};
  PageCount seen_;
  PageCount cold_;
  std::array<AgeClass, 17> classes_{};  // By the bit width of `unused_looks`.
};

}  // namespace farheap
