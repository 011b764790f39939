#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/result.h"

namespace farheap::fabric {

// The secret that a cluster's servers and clients share. Wiped when destroyed.
class Key {
 public:
  static constexpr size_t kMinBytes = 16;
  static constexpr size_t kMaxFileBytes = 65536;

  // Reads a key, less one final newline or CRLF. Only its owner may write the file, and only its owner
  // and its group may read it.
  static Result<Key> FromFile(const std::string& path);
  static Result<Key> FromText(std::string_view text);

  Key(const Key&) = default;
  Key& operator=(const Key&) = default;
  ~Key();

  const std::array<uint8_t, 32>& digest() const { return digest_; }
  // What an editor may have added to the text, as the end of a sentence that starts with "its file". It is
  // part of the key. Empty if there is nothing of the kind.
  std::string_view oddity() const { return oddity_; }

 private:
  Key() = default;

  std::array<uint8_t, 32> digest_{};
  std::string_view oddity_;
};

}  // namespace farheap::fabric
