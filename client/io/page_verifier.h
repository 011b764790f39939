#pragma once

#include "client/codec/checksum.h"
#include "client/codec/page_cipher.h"
#include "client/codec/piece_search.h"
#include "client/io/writer.h"

namespace farheap::client {

// One page that is being read, over all the tries that it takes.
struct PageRead {
  Slot slot = Slot::kNone;
  Location from;
  PieceSet suspects = 0;  // The pieces that first failed the checksum.
  PieceSearch search;
};

// Encrypts and checksums new pages, and checks and decrypts those that are read back. Records each loss that
// it finds in the directory.
class PageVerifier {
 public:
  enum class Verdict : uint8_t { kGood, kReadAgain, kLost };

  PageVerifier(PageDirectory& directory, Writer& writer, std::optional<PageCipher> cipher)
      : directory_(directory), writer_(writer), cipher_(std::move(cipher)) {}

  Digest DigestOf(PageBytes page) const {
    return directory_.slots.checksummed() ? checksum_(page) : Digest();
  }
  // Makes a slot for a new page.
  Slot Add(Digest digest);

  // Workers may call these two, for different slots or only to read one.
  // Returns the bytes to store for a new slot. They are in `spare` if they are encrypted.
  PageBytes Encrypt(Slot slot, PageBytes page, PageArray& spare, size_t worker);
  // Whether the bytes are those that were stored. An encrypted page's tag shows that, and any other's
  // checksum. With `decrypt` an encrypted page is replaced by its plain bytes, or by garbage if it fails.
  bool IsIntact(Slot slot, std::span<std::byte, kPageSize> page, bool decrypt, size_t worker);

  // Says what to do about a page that was put together from `pieces`. If it is intact and an earlier try was
  // not, the page is also written anew, provided that `may_rewrite`. It must then not have been decrypted.
  Verdict Judge(PageRead& read, PageBytes page, bool intact, PieceSet pieces, bool may_rewrite);
  // IsIntact, for a page that has not left this process's memory. A failure is a loss.
  bool VerifyLocal(Slot slot, std::span<std::byte, kPageSize> page, bool decrypt);
  // Gives up on a page that has failed its checksum in every try.
  void MarkLost(const PageRead& read);

 private:
  void Repair(const PageRead& read, PageBytes page, PieceSet bad, bool may_rewrite);

  PageDirectory& directory_;
  Writer& writer_;
  std::optional<PageCipher> cipher_;
  bool warned_of_corruption_ = false;
  Checksum checksum_;
};

}  // namespace farheap::client
