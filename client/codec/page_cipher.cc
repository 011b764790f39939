#include "client/codec/page_cipher.h"

#include <sodium.h>

#include <cstring>

namespace farheap::client {
namespace {

using Nonce = std::array<uint8_t, crypto_aead_aes256gcm_NPUBBYTES>;
static_assert(crypto_aead_aes256gcm_NPUBBYTES == crypto_aead_chacha20poly1305_IETF_NPUBBYTES);

Nonce NonceFor(uint64_t serial) {
  Nonce nonce{};
  std::memcpy(nonce.data(), &serial, sizeof serial);
  return nonce;
}

}  // namespace

struct PageCipher::Key {
  crypto_aead_aes256gcm_state expanded;
  std::array<uint8_t, crypto_aead_aes256gcm_KEYBYTES> bytes;
};

void PageCipher::WipeKey::operator()(Key* key) const { sodium_free(key); }

Result<PageCipher> PageCipher::Create(Cipher preferred) {
  if (sodium_init() < 0)
    return Error{"cannot start libsodium for --encrypt; check that getrandom is allowed"};
  PageCipher cipher;
  // This memory is kept out of core dumps and swap.
  cipher.key_.reset(static_cast<Key*>(sodium_malloc(sizeof(Key))));
  if (!cipher.key_) return SystemError("cannot allocate the key for --encrypt", ENOMEM);
  randombytes_buf(cipher.key_->bytes.data(), cipher.key_->bytes.size());
  if (preferred == Cipher::kAesGcm && crypto_aead_aes256gcm_is_available() != 0) {
    cipher.cipher_ = Cipher::kAesGcm;
    crypto_aead_aes256gcm_beforenm(&cipher.key_->expanded, cipher.key_->bytes.data());
  }
  return cipher;
}

Seal PageCipher::Close(PageBytes plain, std::span<std::byte, kPageSize> sealed) {
  Seal seal{.serial = ++serial_};
  const Nonce nonce = NonceFor(seal.serial);
  const auto* from = reinterpret_cast<const uint8_t*>(plain.data());
  auto* to = reinterpret_cast<uint8_t*>(sealed.data());
  if (cipher_ == Cipher::kAesGcm) {
    crypto_aead_aes256gcm_encrypt_detached_afternm(to, seal.tag.data(), nullptr, from, kPageSize, nullptr, 0,
                                                   nullptr, nonce.data(), &key_->expanded);
  } else {
    crypto_aead_chacha20poly1305_ietf_encrypt_detached(to, seal.tag.data(), nullptr, from, kPageSize, nullptr,
                                                       0, nullptr, nonce.data(), key_->bytes.data());
  }
  return seal;
}

bool PageCipher::Open(std::span<std::byte, kPageSize> page, const Seal& seal) const {
  const Nonce nonce = NonceFor(seal.serial);
  auto* bytes = reinterpret_cast<uint8_t*>(page.data());
  if (cipher_ == Cipher::kAesGcm) {
    return crypto_aead_aes256gcm_decrypt_detached_afternm(bytes, nullptr, bytes, kPageSize, seal.tag.data(),
                                                          nullptr, 0, nonce.data(), &key_->expanded) == 0;
  }
  return crypto_aead_chacha20poly1305_ietf_decrypt_detached(bytes, nullptr, bytes, kPageSize, seal.tag.data(),
                                                            nullptr, 0, nonce.data(),
                                                            key_->bytes.data()) == 0;
}

}  // namespace farheap::client
