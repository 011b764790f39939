#include "client/codec/page_cipher.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <sodium.h>

#include <cstring>
#include <utility>

#include "common/base/check.h"

namespace farheap::client {
namespace {

// Starts on the page with this serial number, and runs through it.
bool Transform(EVP_CIPHER_CTX* context, bool encrypt, uint64_t serial, PageBytes from, std::byte* to) {
  std::array<uint8_t, 12> nonce{};
  std::memcpy(nonce.data(), &serial, sizeof serial);
  int size = 0;
  return EVP_CipherInit_ex2(context, nullptr, nullptr, nonce.data(), encrypt ? 1 : 0, nullptr) == 1 &&
         EVP_CipherUpdate(context, reinterpret_cast<uint8_t*>(to), &size,
                          reinterpret_cast<const uint8_t*>(from.data()), kPageSize) == 1 &&
         size == kPageSize;
}

bool Finish(EVP_CIPHER_CTX* context) {
  uint8_t nothing = 0;
  int size = 0;
  return EVP_CipherFinal_ex(context, &nothing, &size) == 1;
}

}  // namespace

void PageCipher::Free::operator()(EVP_CIPHER_CTX* context) const { EVP_CIPHER_CTX_free(context); }

void PageCipher::Free::operator()(uint8_t* key) const { sodium_free(key); }

Result<PageCipher> PageCipher::Create(Cipher preferred, uint64_t pages_per_key) {
  if (sodium_init() < 0)
    return Error{"cannot start libsodium to encrypt pages; check that getrandom is allowed"};
  const bool aes = preferred == Cipher::kAesGcm && crypto_aead_aes256gcm_is_available() != 0;
  PageCipher cipher;
  cipher.pages_per_key_ = pages_per_key;
  cipher.master_.reset(static_cast<uint8_t*>(sodium_malloc(crypto_kdf_KEYBYTES)));
  if (!cipher.master_) return SystemError("cannot make a key to encrypt pages");
  crypto_kdf_keygen(cipher.master_.get());
  for (Keyed& keyed : cipher.contexts_) {
    keyed.context.reset(EVP_CIPHER_CTX_new());
    if (!keyed.context ||
        EVP_EncryptInit_ex2(keyed.context.get(), aes ? EVP_aes_256_gcm() : EVP_chacha20_poly1305(), nullptr,
                            nullptr, nullptr) != 1)
      return Error{"OpenSSL offers no cipher to encrypt pages; check openssl.cnf"};
  }
  return cipher;
}

EVP_CIPHER_CTX* PageCipher::ContextFor(uint64_t serial) {
  const uint64_t number = serial / pages_per_key_;
  Keyed& keyed = contexts_[number % contexts_.size()];
  if (std::exchange(keyed.key, number) != number) {
    std::array<uint8_t, 32> key;
    crypto_kdf_derive_from_key(key.data(), key.size(), number, "farpages", master_.get());
    Check(EVP_EncryptInit_ex2(keyed.context.get(), nullptr, key.data(), nullptr, nullptr) == 1,
          "OpenSSL takes a key");
    OPENSSL_cleanse(key.data(), key.size());
  }
  return keyed.context.get();
}

Seal PageCipher::Close(PageBytes plain, std::span<std::byte, kPageSize> sealed) {
  Seal seal{.serial = ++serial_};
  EVP_CIPHER_CTX* context = ContextFor(seal.serial);
  Check(Transform(context, true, seal.serial, plain, sealed.data()) && Finish(context) &&
            EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, sizeof seal.tag, seal.tag.data()) == 1,
        "OpenSSL can encrypt a page");
  return seal;
}

bool PageCipher::Open(std::span<std::byte, kPageSize> page, const Seal& seal) {
  auto tag = seal.tag;
  EVP_CIPHER_CTX* context = ContextFor(seal.serial);
  return Transform(context, false, seal.serial, page, page.data()) &&
         EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, sizeof tag, tag.data()) == 1 && Finish(context);
}

}  // namespace farheap::client
