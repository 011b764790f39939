#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "common/base/page.h"
#include "common/base/result.h"

struct evp_cipher_ctx_st;

namespace farheap::client {

// The nonce and tag of one encrypted page. They stay with the client, so the page does not grow, and
// a server cannot pass off an older page as a newer.
struct Seal {
  uint64_t serial = 0;
  std::array<uint8_t, 16> tag{};
};

// Authenticated encryption under keys that are derived from a random one, which exists only in this object.
class PageCipher {
 public:
  enum class Cipher : uint8_t { kAesGcm, kChaChaPoly };

  // 256 GiB. libsodium puts the safe limit for one AES-GCM key at about 350 GB.
  static constexpr uint64_t kPagesPerKey = uint64_t{1} << 26U;

  // AES-256-GCM if it is asked for and the CPU has instructions for it, otherwise ChaCha20-Poly1305.
  static Result<PageCipher> Create(Cipher preferred = Cipher::kAesGcm, uint64_t pages_per_key = kPagesPerKey);

  Seal Close(PageBytes plain, std::span<std::byte, kPageSize> sealed);
  // Decrypts in place. False if this is not what Close made, and then the page's bytes mean nothing.
  bool Open(std::span<std::byte, kPageSize> page, const Seal& seal);

 private:
  struct Free {
    void operator()(evp_cipher_ctx_st* context) const;
    void operator()(uint8_t* key) const;
  };

  struct Keyed {
    std::unique_ptr<evp_cipher_ctx_st, Free> context;
    uint64_t key = UINT64_MAX;  // The number of the key that it has.
  };

  PageCipher() = default;

  evp_cipher_ctx_st* ContextFor(uint64_t serial);

  std::unique_ptr<uint8_t, Free> master_;
  std::array<Keyed, 8> contexts_;
  uint64_t pages_per_key_ = kPagesPerKey;
  uint64_t serial_ = 0;
};

}  // namespace farheap::client
