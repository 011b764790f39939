#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pager/policy/success_rate.h"

namespace farheap {

// Follows sequences of misses that move through memory by a fixed stride. A stream shows that it used its
// window by missing just beyond it, and the window widens only while streams like it tend to do so.
class Streams {
 public:
  // A page of any space, numbered so that the pages of different spaces are far apart.
  using Position = int64_t;

  // Up to this stride, fetching every page as one run is cheaper than fetching those needed one by one.
  static constexpr int64_t kDenseStride = 2;
  // The misses of a young stream are at most this many strides apart.
  static constexpr int64_t kMaxGap = 8;

  // Fetch the pages from `first` to `last` strides beyond the fault; none if `last` is lower.
  struct Window {
    int64_t stride = 0;
    int64_t first = 1;
    int64_t last = 0;
    bool streaming = false;  // The fault belongs to a stream that is being fetched for.
  };

  Streams();
  // All windows together are kept within `room` pages. `horizon` is how many misses a young stream waits for
  // its next one.
  void SetLimits(int64_t max_window, int64_t room, uint64_t horizon);
  // Moves on the stream that the fault belongs to, if there is one. `now` counts misses.
  bool Continue(Position at, bool late, uint64_t now);
  // Starts a stream in place of the stalest. Unless `repeated`, the step has been seen just once.
  void Start(Position at, int64_t step, bool repeated, uint64_t now);
  // For the stream that was last continued or started.
  Window Advise();
  void Issued(size_t pages);
  // Pages fetched for streams that then went on.
  uint64_t pages_used() const { return used_; }

 private:
  enum Kind : uint8_t { kUp, kDown, kLooseUp, kLooseDown, kStrided, kKinds };
  static constexpr uint8_t kLevels = 5;
  static constexpr size_t kCount = 64;

  struct Stream {
    Kind kind = kUp;
    uint8_t level = 0;       // How often it has gone on, up to kLevels - 1.
    uint8_t overshoots = 0;  // Misses in a row that skipped the first page beyond the window.
    Position last = 0;       // Of its latest fault.
    int64_t stride = 0;
    int64_t guess = 0;   // While not zero: the only step seen, of which the stride is some divisor.
    int64_t ahead = 0;   // Strides beyond `last` that have been asked for.
    int64_t window = 0;  // What `ahead` should be.
    uint64_t expiry = 0;
    int64_t in_use_until = -1;  // By the count of issued pages.
    uint64_t unconfirmed = 0;   // Pages fetched since it last went on.
  };

  // Where a stream's next fault may fall. Kept apart, since every miss is compared with all of them.
  struct Reach {
    Position low = 0;
    uint64_t pages = 0;
  };

  bool Find(Position at, uint64_t now);
  void Widen(Stream& stream);
  int64_t WindowLimit() const;
  void Await(uint64_t now);

  // Both grow up to kCount. Each thread has these, and most threads have few streams.
  std::vector<Stream> streams_{1};
  std::vector<Reach> reaches_{1};
  std::array<std::array<SuccessRate, kLevels>, kKinds> going_on_;
  size_t current_ = 0;
  int64_t max_window_ = 0;
  int64_t room_ = 0;
  int64_t issued_ = 0;
  uint64_t horizon_ = 0;
  uint64_t used_ = 0;
};

}  // namespace farheap
