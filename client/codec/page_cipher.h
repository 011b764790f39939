#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "common/base/page.h"
#include "common/base/result.h"
#include "common/base/workers.h"

struct gcry_cipher_handle;

namespace farheap::client {

// The nonce and tag of one encrypted page. They stay with the client, so the page does not grow, and
// a server cannot pass off an older page as a newer.
struct Seal {
  uint64_t serial = 0;
  std::array<uint8_t, 16> tag{};
};

// Authenticated encryption under keys that are derived from a random one, which exists only in this object.
// Different Workers may encrypt and decrypt at the same time.
class PageCipher {
 public:
  enum class Cipher : uint8_t { kAesOcb, kChaChaPoly };

  // 256 GiB, or 2^34 blocks. RFC 7253 allows 2^48 blocks for one key.
  static constexpr uint64_t kPagesPerKey = uint64_t{1} << 26U;

  // AES-256-OCB if it is asked for and the CPU has instructions for AES, otherwise ChaCha20-Poly1305.
  static Result<PageCipher> Create(Cipher preferred = Cipher::kAesOcb, uint64_t pages_per_key = kPagesPerKey);

  // A seal for one page. Encrypt gives it its tag.
  Seal NewSeal() { return {.serial = ++serial_}; }
  void Encrypt(PageBytes plain, std::span<std::byte, kPageSize> sealed, Seal& seal, size_t worker);
  // `plain` may be the same bytes as `sealed`. False if those are not what Encrypt made, and then `plain`
  // means nothing.
  bool Decrypt(PageBytes sealed, std::span<std::byte, kPageSize> plain, const Seal& seal, size_t worker);

 private:
  struct Free {
    void operator()(gcry_cipher_handle* handle) const;
    void operator()(uint8_t* key) const;
  };
  struct Keyed {
    std::unique_ptr<gcry_cipher_handle, Free> handle;
    uint64_t key = UINT64_MAX;  // The number of the key that it has.
  };

  PageCipher() = default;
  Status Open(Keyed& keyed) const;
  // A handle that is ready for the whole page with this serial number.
  gcry_cipher_handle* StartPage(uint64_t serial, size_t worker);

  std::unique_ptr<uint8_t, Free> master_;
  bool aes_ = false;
  std::array<std::array<Keyed, 8>, Workers::kMost> handles_;
  uint64_t pages_per_key_ = kPagesPerKey;
  uint64_t serial_ = 0;
};

}  // namespace farheap::client
