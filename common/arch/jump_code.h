#pragma once

#include <array>
#include <cstdint>
#include <cstring>

namespace farheap {

// Instructions that, written over the start of a function, pass its calls to `target`.
inline std::array<uint8_t, 13> JumpCode(const void* target) {
  // movabs $TARGET, %r11; jmp *%r11
  std::array<uint8_t, 13> code{0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0xe3};
  std::memcpy(&code[2], &target, sizeof target);
  return code;
}

}  // namespace farheap
