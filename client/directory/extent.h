#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "client/cluster/server.h"
#include "client/codec/erasure_code.h"
#include "common/base/bitmap.h"

namespace farheap::client {

// One slab on each of several servers. Piece i of the page at position p lies at the same offset of slab i
// for every i, so a page's location is one number however many pieces it has.
struct Extent {
  struct Piece {
    RemoteServer* server = nullptr;  // Null if the piece was never made, or is lost.
    fabric::SlabId slab{};
  };

  // Why the migrator is emptying the extent.
  enum class MigrationReason : uint8_t {
    kNone,
    kRepair,
    kRepairInPlace,  // Its own slabs are needed for the new extent, so its pages wait on this host.
    kDrain,
    kCompact,
  };

  // The pieces whose server passes `test`.
  template <typename Test>
  PieceSet Where(Test test) const {
    PieceSet set = 0;
    for (size_t i = 0; i < pieces.size(); ++i) {
      if (pieces[i].server != nullptr && test(*pieces[i].server)) set |= 1U << i;
    }
    return set;
  }
  PieceSet On(const RemoteServer& server) const {
    return Where([&](const RemoteServer& other) { return &other == &server; });
  }

  uint32_t id = 0;
  std::vector<Piece> pieces;
  PieceSet present = 0;
  PieceSet reachable = 0;  // Those present whose server is up.

  Bitmap positions;        // Taken from the start of a page's write.
  uint32_t stored = 0;     // Pages whose write has ended.
  uint32_t transfers = 0;  // Runs of pages being read or written, during which no slab may be released.

  bool writable = false;
  bool offered = false;  // Queued to take new pages.
  bool tainted = false;  // It holds a corrupt piece that could not be replaced on the spot.
  MigrationReason migration = MigrationReason::kNone;
};

inline size_t Count(PieceSet pieces) { return static_cast<size_t>(std::popcount(pieces)); }

}  // namespace farheap::client
