#include "client/io/page_verifier.h"

#include "common/base/log.h"
#include "common/text/text.h"

namespace farheap::client {
namespace {

constexpr Duration kPenaltyForCorruption = std::chrono::seconds(5);

std::string Names(const Extent& extent, PieceSet pieces) {
  std::vector<std::string> names;
  ForEachBit(pieces & extent.present, [&](size_t i) { names.push_back(extent.pieces[i].server->name()); });
  return Join(names, ", ");
}

}  // namespace

Slot PageVerifier::Add(Digest digest) {
  const Slot slot = directory_.slots.Add(digest);
  if (cipher_) directory_.slots.seal(slot) = cipher_->NewSeal();
  return slot;
}

PageBytes PageVerifier::Encrypt(Slot slot, PageBytes page, PageArray& spare, size_t worker) {
  if (!cipher_) return page;
  cipher_->Encrypt(page, spare, directory_.slots.seal(slot), worker);
  return spare;
}

bool PageVerifier::IsIntact(Slot slot, std::span<std::byte, kPageSize> page, bool decrypt, size_t worker) {
  if (!cipher_) return checksum_(page) == directory_.slots.checksum(slot);
  PageArray spare;
  return cipher_->Decrypt(page, decrypt ? page : std::span(spare), directory_.slots.seal(slot), worker);
}

PageVerifier::Verdict PageVerifier::Judge(PageRead& read, PageBytes page, bool intact, PieceSet pieces,
                                          bool may_rewrite) {
  // If the page has moved during the read, its old place may hold another page.
  const bool moved = directory_.slots[read.slot].location != read.from;
  if (intact) {
    if ((read.suspects & ~pieces) != 0 && !moved) Repair(read, page, read.suspects & ~pieces, may_rewrite);
    return Verdict::kGood;
  }
  if (moved) return Verdict::kReadAgain;
  if (read.suspects == 0) {
    read.suspects = pieces;
    ++directory_.checksum_failures;
  } else if (read.from.kind() == Location::Kind::kSpilled) {
    MarkLost(read);
    return Verdict::kLost;
  } else if (read.search.among() != 0) {
    read.search.Advance();
  }
  return Verdict::kReadAgain;
}

bool PageVerifier::VerifyLocal(Slot slot, std::span<std::byte, kPageSize> page, bool decrypt) {
  if (IsIntact(slot, page, decrypt, 0)) return true;
  directory_.RecordLoss("a page in this host's memory has a wrong checksum; test this host's RAM");
  return false;
}

void PageVerifier::MarkLost(const PageRead& read) {
  const bool spilled = read.from.kind() == Location::Kind::kSpilled;
  directory_.RecordLoss(
      Format("a page is lost: it has a wrong checksum each time that it is read from {}; {}",
             spilled ? "the spill file in " + Quoted(directory_.backlog.file()->directory())
                     : "memory server " + Names(directory_.extents.ExtentOf(read.from), UINT16_MAX),
             spilled ? "check that disk, or use another --spill-dir"
                     : "test that host's RAM and the network, and use more --redundancy to survive this"));
  directory_.Relocate(read.slot, Location::Nowhere());
}

void PageVerifier::Repair(const PageRead& read, PageBytes page, PieceSet bad, bool may_rewrite) {
  Extent& extent = directory_.extents.ExtentOf(read.from);
  if (!std::exchange(warned_of_corruption_, true)) {
    Log(
        Format("a page from memory server {} had a wrong checksum and was rebuilt from the others; test "
               "that host's RAM and the network",
               Names(extent, bad)));
  }
  const Time until = directory_.clock() + kPenaltyForCorruption;
  ForEachBit(bad & extent.present, [&](size_t piece) { extent.pieces[piece].server->Deprioritize(until); });
  if (!may_rewrite) return;
  if (writer_.write_credits() > 0 && directory_.extents.width() >= Count(extent.present)) {
    writer_.Move(read.slot, page, true);
  } else {
    extent.tainted = true;
    directory_.needs_survey = true;
  }
}

}  // namespace farheap::client
