#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace farheap::fabric {

// A queue that, unlike std::deque, stops allocating once it has reached its largest size.
template <typename T>
class Fifo {
 public:
  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  T& operator[](size_t index) { return ring_[(head_ + index) & (ring_.size() - 1)]; }
  T& front() { return ring_[head_]; }

  void Push(T item) {
    if (size_ == ring_.size()) Grow();
    (*this)[size_++] = std::move(item);
  }

  T Pop() {
    T item = std::move(front());
    head_ = (head_ + 1) & (ring_.size() - 1);
    --size_;
    return item;
  }

 private:
  void Grow() {
    std::vector<T> larger(std::max<size_t>(4, 2 * size_));
    for (size_t i = 0; i < size_; ++i) larger[i] = std::move((*this)[i]);
    ring_ = std::move(larger);
    head_ = 0;
  }

  std::vector<T> ring_;  // Its size is a power of two.
  size_t head_ = 0;
  size_t size_ = 0;
};

}  // namespace farheap::fabric
