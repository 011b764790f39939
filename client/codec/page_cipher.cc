#include "client/codec/page_cipher.h"

#include <gcrypt.h>
#include <sodium.h>

#include <cstring>
#include <utility>

#include "common/base/check.h"
#include "common/base/format.h"

namespace farheap::client {

void PageCipher::Free::operator()(gcry_cipher_handle* handle) const { gcry_cipher_close(handle); }
void PageCipher::Free::operator()(uint8_t* key) const { sodium_free(key); }

Result<PageCipher> PageCipher::Create(Cipher preferred, uint64_t pages_per_key) {
  if (sodium_init() < 0)
    return Error{"cannot start libsodium to encrypt pages; check that getrandom is allowed"};
  gcry_check_version(nullptr);  // This starts the library.
  PageCipher cipher;
  cipher.aes_ = preferred == Cipher::kAesOcb && crypto_aead_aes256gcm_is_available() != 0;
  cipher.pages_per_key_ = pages_per_key;
  cipher.master_.reset(static_cast<uint8_t*>(sodium_malloc(crypto_kdf_KEYBYTES)));
  if (!cipher.master_) return SystemError("cannot make a key to encrypt pages");
  crypto_kdf_keygen(cipher.master_.get());
  if (const Status opened = cipher.Open(cipher.handles_[0][0]); !opened) return opened.error();
  return cipher;
}

Status PageCipher::Open(Keyed& keyed) const {
  gcry_cipher_handle* handle = nullptr;
  const gcry_error_t error =
      aes_ ? gcry_cipher_open(&handle, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_OCB, 0)
           : gcry_cipher_open(&handle, GCRY_CIPHER_CHACHA20, GCRY_CIPHER_MODE_POLY1305, 0);
  keyed.handle.reset(handle);
  if (error == 0) return {};
  return Error{Format("libgcrypt offers no cipher to encrypt pages: {}; check whether it is in FIPS mode",
                      gcry_strerror(error))};
}

gcry_cipher_handle* PageCipher::StartPage(uint64_t serial, size_t worker) {
  const uint64_t number = serial / pages_per_key_;
  Keyed& keyed = handles_.at(worker)[number % handles_[0].size()];
  if (std::exchange(keyed.key, number) != number) {
    std::array<uint8_t, 32> key;
    crypto_kdf_derive_from_key(key.data(), key.size(), number, "farpages", master_.get());
    Check(
        (keyed.handle || Open(keyed)) && gcry_cipher_setkey(keyed.handle.get(), key.data(), key.size()) == 0,
        "libgcrypt takes a key");
    sodium_memzero(key.data(), key.size());
  }
  std::array<uint8_t, 12> nonce{};
  std::memcpy(nonce.data(), &serial, sizeof serial);
  Check(gcry_cipher_setiv(keyed.handle.get(), nonce.data(), nonce.size()) == 0 &&
            gcry_cipher_final(keyed.handle.get()) == 0,
        "libgcrypt takes a nonce");
  return keyed.handle.get();
}

void PageCipher::Encrypt(PageBytes plain, std::span<std::byte, kPageSize> sealed, Seal& seal, size_t worker) {
  gcry_cipher_handle* handle = StartPage(seal.serial, worker);
  Check(gcry_cipher_encrypt(handle, sealed.data(), kPageSize, plain.data(), kPageSize) == 0 &&
            gcry_cipher_gettag(handle, seal.tag.data(), seal.tag.size()) == 0,
        "libgcrypt can encrypt a page");
}

bool PageCipher::Decrypt(PageBytes sealed, std::span<std::byte, kPageSize> plain, const Seal& seal,
                         size_t worker) {
  gcry_cipher_handle* handle = StartPage(seal.serial, worker);
  return gcry_cipher_decrypt(handle, plain.data(), kPageSize, sealed.data(), kPageSize) == 0 &&
         gcry_cipher_checktag(handle, seal.tag.data(), seal.tag.size()) == 0;
}

}  // namespace farheap::client
