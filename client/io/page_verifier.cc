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

Slot PageVerifier::Add(PageBytes& page, Digest digest) {
  if (!cipher_) return directory_.slots.Add(digest);
  const Seal seal = cipher_->Close(page, encrypted_);
  page = encrypted_;
  const Slot slot = directory_.slots.Add(checksum_(page));
  directory_.slots.sealed(slot) = {seal, digest};
  return slot;
}

PageVerifier::Verdict PageVerifier::Verify(PageRead& read, PageBytes page, PieceSet pieces,
                                           bool may_rewrite) {
  const SlotTable::Entry& entry = directory_.slots[read.slot];
  // If the page has moved during the read, its old place may hold another page.
  const bool moved = entry.location != read.from;
  if (checksum_(page) == entry.checksum) {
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

bool PageVerifier::VerifyLocal(Slot slot, PageBytes page) {
  if (checksum_(page) == directory_.slots[slot].checksum) return true;
  directory_.RecordLoss("a page in this host's memory has a wrong checksum; test this host's RAM");
  return false;
}

bool PageVerifier::Decrypt(Slot slot, std::span<std::byte, kPageSize> page) {
  if (!cipher_ || cipher_->Open(page, directory_.slots.sealed(slot).seal)) return true;
  directory_.RecordLoss(
      "a sealed page was altered in a way that its checksum missed; trust none of its servers");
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
