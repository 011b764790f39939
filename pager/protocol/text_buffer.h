#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace farheap {

// A terminated string of bounded length, for code that must not allocate. What does not fit is cut off.
template <size_t kCapacity>
class TextBuffer {
 public:
  TextBuffer& Add(std::string_view text) {
    for (const char c : text) Add(c);
    return *this;
  }

  TextBuffer& Add(char c) {
    if (size_ + 1 < kCapacity) {
      text_[size_++] = c;
      text_[size_] = '\0';
    }
    return *this;
  }

  TextBuffer& AddDecimal(uint64_t number) {
    uint64_t unit = 1;
    while (number / unit >= 10) unit *= 10;
    for (; unit > 0; unit /= 10) Add(static_cast<char>('0' + number / unit % 10));
    return *this;
  }

  // Always 16 digits.
  TextBuffer& AddHex(uint64_t number) {
    for (int shift = 60; shift >= 0; shift -= 4) Add("0123456789abcdef"[(number >> shift) & 15U]);
    return *this;
  }

  TextBuffer& Clear() {
    text_[size_ = 0] = '\0';
    return *this;
  }

  const char* c_str() const { return text_; }
  std::string_view view() const { return {text_, size_}; }

 private:
  size_t size_ = 0;
  char text_[kCapacity] = {};
};

}  // namespace farheap
