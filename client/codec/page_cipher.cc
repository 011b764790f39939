#include "client/codec/page_cipher.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <sodium.h>

#include <cstring>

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

Result<PageCipher> PageCipher::Create(Cipher preferred) {
  if (sodium_init() < 0)
    return Error{"cannot start libsodium for --encrypt; check that getrandom is allowed"};
  const bool aes = preferred == Cipher::kAesGcm && crypto_aead_aes256gcm_is_available() != 0;
  std::array<uint8_t, 32> key;
  randombytes_buf(key.data(), key.size());
  PageCipher cipher;
  cipher.context_.reset(EVP_CIPHER_CTX_new());
  const bool started =
      cipher.context_ &&
      EVP_EncryptInit_ex2(cipher.context_.get(), aes ? EVP_aes_256_gcm() : EVP_chacha20_poly1305(),
                          key.data(), nullptr, nullptr) == 1;
  OPENSSL_cleanse(key.data(), key.size());
  if (!started) return Error{"OpenSSL offers no cipher for --encrypt; check openssl.cnf"};
  return cipher;
}

Seal PageCipher::Close(PageBytes plain, std::span<std::byte, kPageSize> sealed) {
  Seal seal{.serial = ++serial_};
  Check(Transform(context_.get(), true, seal.serial, plain, sealed.data()) && Finish(context_.get()) &&
            EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, sizeof seal.tag, seal.tag.data()) == 1,
        "OpenSSL can encrypt a page");
  return seal;
}

bool PageCipher::Open(std::span<std::byte, kPageSize> page, const Seal& seal) const {
  auto tag = seal.tag;
  return Transform(context_.get(), false, seal.serial, page, page.data()) &&
         EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, sizeof tag, tag.data()) == 1 &&
         Finish(context_.get());
}

}  // namespace farheap::client
