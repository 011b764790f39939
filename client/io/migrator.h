#pragma once

#include <optional>

#include "client/io/page_directory.h"
#include "client/io/reader.h"
#include "client/io/writer.h"

namespace farheap::client {

// Moves pages in the background: out of extents that lack pieces, lie on a draining server or are sparse,
// and out of the spill file. Each is the same act: read the page, check it, and write it like a new one.
//
// Work goes in passes. A pass marks some extents and then sweeps the slot table for their pages, which
// spares every page a pointer back to its slot.
class Migrator {
 public:
  Migrator(PageDirectory& directory, const ServerList& servers, Reader& reader, Writer& writer)
      : directory_(directory), servers_(servers), reader_(reader), writer_(writer) {}

  void Poll(Time now) {
    if (std::exchange(saw_put_, false)) last_put_ = now;
    if (in_pass_ || (now >= rest_until_ && now >= CauseAt())) Work(now);
  }
  // When Poll next has work.
  Time deadline(Time now) const;

  void NotePut() { saw_put_ = true; }
  void OnHealthChanged();

 private:
  // From when there is a reason for a pass.
  Time CauseAt() const;
  bool CanUnspill() const;
  void Work(Time now);
  bool Plan(Time now);
  // Marks extents to repair or drain, and returns how many.
  size_t PlanRescue(size_t most);
  // Marks one extent to repair although there is no room, if giving its slabs back would make some.
  size_t PlanRepairInPlace();
  void WarnIfTooFewServers();
  size_t PlanCompaction(size_t most, Time now);
  // How many extents of unused room are not worth moving pages for while new ones keep coming.
  size_t ToleratedExtents() const;
  Extent::MigrationReason ReasonToMove(Location location);
  bool Wanted(Location location);
  bool CanSweep() const;
  void Sweep();
  // False if the page has to wait for room.
  bool Place(Slot slot, PageBytes page);
  void PlaceArrivals();
  void EndPass(Time now);

  PageDirectory& directory_;
  const ServerList& servers_;
  Reader& reader_;
  Writer& writer_;

  bool in_pass_ = false;
  bool unspilling_ = false;
  bool cut_short_ = false;
  bool starved_of_cells_ = false;
  uint32_t cursor_ = 0;
  size_t open_fetches_ = 0;
  // The fetch whose pages are being placed, and the next of them.
  std::optional<Arrival> arrival_;
  size_t next_page_ = 0;

  Time rest_until_;
  Time last_put_;
  bool saw_put_ = false;
  bool warned_too_few_ = false;
};

}  // namespace farheap::client
