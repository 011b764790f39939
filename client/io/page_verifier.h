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

  Digest DigestOf(PageBytes page) const { return checksum_(page); }
  // Makes a slot for a new page. Points `page` at the bytes to store, which are valid until the next call.
  Slot Add(PageBytes& page, Digest digest);
  // Checks a page that was put together from `pieces`. If it is good and an earlier try was not, the page is
  // also written anew, provided that `may_rewrite`.
  Verdict Verify(PageRead& read, PageBytes page, PieceSet pieces, bool may_rewrite);
  // Checks a page that was copied from this process's memory.
  bool VerifyLocal(Slot slot, PageBytes page);
  // Decrypts in place, if pages are encrypted. False if the page has been altered.
  bool Decrypt(Slot slot, std::span<std::byte, kPageSize> page);
  // Gives up on a page that has failed its checksum in every try.
  void MarkLost(const PageRead& read);

 private:
  void Repair(const PageRead& read, PageBytes page, PieceSet bad, bool may_rewrite);

  PageDirectory& directory_;
  Writer& writer_;
  std::optional<PageCipher> cipher_;
  bool warned_of_corruption_ = false;
  Checksum checksum_;
  alignas(64) PageArray encrypted_{};
};

}  // namespace farheap::client
