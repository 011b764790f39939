#include "pager/policy/streams.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "pager/policy/tuning.h"

namespace farheap {

Streams::Streams() {
  for (auto& levels : going_on_) levels.fill(SuccessRate(kTuning.new_stream_chance));
}

void Streams::SetLimits(int64_t max_window, int64_t room, uint64_t horizon) {
  max_window_ = max_window;
  room_ = room;
  horizon_ = horizon;
}

bool Streams::Continue(Position at, bool late, uint64_t now) {
  if (!Find(at, now)) return false;
  Stream& stream = streams_[current_];
  const int64_t distance = at - std::exchange(stream.last, at);
  const int64_t steps = distance / stream.stride;
  if (!late && steps <= stream.ahead && static_cast<uint64_t>(steps) <= stream.unconfirmed) {
    // The page was fetched and has left again unused.
    stream.window /= 2;
    stream.ahead = 0;
    stream.unconfirmed = 0;
    Await(now);
    return true;
  }

  used_ += std::exchange(stream.unconfirmed, 0);
  going_on_[stream.kind][stream.level].Succeed();
  if (!late) stream.overshoots = steps > stream.ahead + 1 ? stream.overshoots + 1 : 0;
  if (stream.overshoots == kTuning.suspect_overshoots && std::abs(stream.stride) == 1) {
    stream.expiry = 0;
    return false;
  }
  if (const int64_t guess = std::exchange(stream.guess, 0); guess != 0) {
    if (const int64_t common = std::gcd(guess, distance); common > kDenseStride) {
      stream.stride *= common;
      stream.kind = kStrided;
    }
  }
  stream.level = std::min<uint8_t>(stream.level + 1, kLevels - 1);
  // A true miss inside the window means that the pager had no room for the rest of it.
  stream.ahead = late ? std::max<int64_t>(stream.ahead - steps, 0) : 0;
  Widen(stream);
  Await(now);
  return true;
}

void Streams::Start(Position at, int64_t step, bool repeated, uint64_t now) {
  if (streams_.size() < kCount) {
    streams_.emplace_back();
    reaches_.emplace_back();
  }
  current_ = static_cast<size_t>(std::ranges::min_element(streams_, {}, &Stream::expiry) - streams_.begin());
  Stream& stream = streams_[current_];
  stream = {.kind = step > 0 ? kUp : kDown, .last = at, .stride = step > 0 ? 1 : -1};
  if (std::abs(step) > kDenseStride && repeated) {
    stream.kind = kStrided;
    stream.stride = step;
  } else if (std::abs(step) > kDenseStride) {
    stream.kind = step > 0 ? kLooseUp : kLooseDown;
    stream.guess = step;
  }
  if (stream.guess == 0) Widen(stream);
  Await(now);
}

Streams::Window Streams::Advise() {
  Stream& stream = streams_[current_];
  // Topping up a page at a time would give away the saving of a run.
  if (stream.ahead > stream.window - stream.window / 4) return {.streaming = true};
  const int64_t first = std::exchange(stream.ahead, stream.window) + 1;
  return {.stride = stream.stride, .first = first, .last = stream.window, .streaming = stream.window > 0};
}

void Streams::Issued(size_t pages) {
  streams_[current_].unconfirmed += pages;
  issued_ += static_cast<int64_t>(pages);
}

bool Streams::Find(Position at, uint64_t now) {
  int64_t widest = -1;
  for (size_t i = 0; i < reaches_.size(); ++i) {
    if (static_cast<uint64_t>(at - reaches_[i].low) >= reaches_[i].pages) continue;
    const Stream& stream = streams_[i];
    if (stream.expiry <= now || stream.window <= widest || (at - stream.last) % stream.stride != 0) continue;
    widest = stream.window;
    current_ = i;
  }
  return widest >= 0;
}

void Streams::Widen(Stream& stream) {
  SuccessRate& rate = going_on_[stream.kind][stream.level];
  const float chance = rate.chance() - (stream.kind == kStrided ? kTuning.scatter_penalty : 0);
  rate.Try();
  // Most streams of real programs are short, and much of the last window is wasted: so growth is linear.
  if (chance > kTuning.worth_widening) stream.window += kTuning.window_step;
  if (chance > kTuning.nearly_certain && stream.level == kLevels - 1) stream.window += stream.window / 2;
  if (stream.window > kTuning.window_step) stream.in_use_until = issued_ + 2 * room_;
  stream.window = std::min(stream.window, stream.window > kTuning.window_step ? WindowLimit() : max_window_);
}

int64_t Streams::WindowLimit() const {
  const auto in_use = [this](const Stream& stream) { return stream.in_use_until >= issued_; };
  const int64_t share = room_ / std::count_if(streams_.begin(), streams_.end(), in_use);
  return std::min(std::max(share, kTuning.window_step), max_window_);
}

void Streams::Await(uint64_t now) {
  Stream& stream = streams_[current_];
  stream.expiry = now + horizon_ + horizon_ * static_cast<uint64_t>(stream.window) / 16;
  // Local pages cause no miss, so the next one may fall some way beyond the window.
  const int64_t reach = (stream.window + stream.window / 4 + kMaxGap) * stream.stride;
  reaches_[current_] = {.low = stream.last + std::min<int64_t>(reach, 1),
                        .pages = static_cast<uint64_t>(std::abs(reach))};
}

}  // namespace farheap
