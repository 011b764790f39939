#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace farheap {

// The lowest `count` bits, for a count from 0 to 64.
constexpr uint64_t LowBits(size_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

// Calls `visit` with the position of each set bit, lowest first.
template <typename Visit>
void ForEachBit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(static_cast<size_t>(std::countr_zero(bits)));
}

// Hands out the numbers below its size, lowest first, which keeps what is in use dense and in cache.
class Bitmap {
 public:
  explicit Bitmap(size_t size = 0) { Grow(size); }

  // `more` must be a multiple of 64.
  void Grow(size_t more) {
    words_.resize(words_.size() + more / 64);
    full_words_.resize(words_.size() / 64 + 1);
  }

  size_t size() const { return words_.size() * 64; }
  size_t taken() const { return taken_; }
  size_t free() const { return size() - taken_; }

  // Something must be free.
  uint32_t Take() {
    while (words_[first_open_] == ~uint64_t{0}) {
      size_t group = first_open_ / 64;
      full_words_[group] |= uint64_t{1} << (first_open_ % 64);
      while (full_words_[group] == ~uint64_t{0}) ++group;
      first_open_ = group * 64 + std::countr_one(full_words_[group]);
    }
    const int bit = std::countr_one(words_[first_open_]);
    words_[first_open_] |= uint64_t{1} << bit;
    ++taken_;
    return static_cast<uint32_t>(first_open_ * 64 + bit);
  }

  void Give(uint32_t number) {
    words_[number / 64] &= ~(uint64_t{1} << (number % 64));
    Reopen(number / 64);
    --taken_;
  }

  // Takes consecutive numbers from `from` on, which is a multiple of 64, and returns the first. Up to 64 lie
  // in one word, and more start at a multiple of 64.
  std::optional<uint32_t> TakeRun(size_t count, size_t from) {
    if (count > 64) return TakeWords(count, from);
    for (size_t word = from / 64; word < words_.size(); ++word) {
      // Bit i stays set while bits i to i + span - 1 are all free.
      uint64_t starts = ~words_[word];
      for (size_t span = 1; span < count && starts != 0;) {
        const size_t step = std::min(span, count - span);
        starts &= starts >> step;
        span += step;
      }
      if (starts == 0) continue;
      const int bit = std::countr_zero(starts);
      words_[word] |= LowBits(count) << bit;
      taken_ += count;
      return static_cast<uint32_t>(word * 64 + bit);
    }
    return std::nullopt;
  }

  void GiveRun(uint32_t first, size_t count) {
    for (size_t done = 0; done < count; done += 64) {
      words_[(first + done) / 64] &= ~(LowBits(count - done) << (first % 64));
      Reopen((first + done) / 64);
    }
    taken_ -= count;
  }

 private:
  void Reopen(size_t word) {
    full_words_[word / 64] &= ~(uint64_t{1} << (word % 64));
    first_open_ = std::min(first_open_, word);
  }

  std::optional<uint32_t> TakeWords(size_t count, size_t from) {
    for (size_t first = from; first + count <= size(); first += 64) {
      size_t done = 0;
      while (done < count && (words_[(first + done) / 64] & LowBits(count - done)) == 0) done += 64;
      if (done < count) continue;
      for (done = 0; done < count; done += 64) words_[(first + done) / 64] |= LowBits(count - done);
      taken_ += count;
      return static_cast<uint32_t>(first);
    }
    return std::nullopt;
  }

  std::vector<uint64_t> words_;
  std::vector<uint64_t> full_words_;  // A bit for each word that Take has found full, so it can skip them.
  size_t first_open_ = 0;             // Every word before this one is full.
  size_t taken_ = 0;
};

}  // namespace farheap
