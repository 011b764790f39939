#pragma once

#include <memory>
#include <set>
#include <vector>

#include "client/cluster/environment.h"
#include "client/directory/slot_table.h"
#include "client/local/spill_file.h"

namespace farheap::client {

// The pages that are on no server. They are held in memory, and spilled from there if there is a spill file.
// A page leaves memory only once its write has succeeded, so a full disk loses nothing.
class LocalBacklog {
 public:
  // `file` may be null.
  LocalBacklog(SlotTable& slots, std::unique_ptr<SpillFile> file, const StoreClock& clock)
      : slots_(slots), file_(std::move(file)), clock_(clock) {}

  // Copies the page. The caller gives the slot the location returned.
  Location Hold(Slot slot, PageBytes page);
  PageBytes Held(Location location) const { return *cells_[location.index()].page; }
  // Frees a held or a spilled page.
  void Free(Location location);

  // How many held pages are not being spilled, and one of them.
  size_t waiting() const { return waiting_.size(); }
  Slot FirstWaiting() const { return cells_[*waiting_.begin()].slot; }

  SpillFile* file() const { return file_.get(); }
  bool CanSpill() const { return file_ && disk_error_ == 0; }
  // Why the last write to the file failed, or zero.
  int disk_error() const { return disk_error_; }
  // How many more pages to take for spilling.
  size_t spill_credits() const;
  // Starts writing the waiting pages, or after a failure tries the disk again now and then.
  void Spill(Time now);
  // Starts writing one waiting page, even though servers may have room.
  void SpillNow(Location held);
  // When Spill next has work.
  Time deadline() const;

  size_t held_pages() const { return taken_.taken(); }
  size_t spilled_pages() const { return spilled_; }

 private:
  struct Cell {
    Slot slot = Slot::kNone;
    std::shared_ptr<const PageArray> page;  // Shared with the thread that writes it.
  };

  void WriteFirstWaiting() { SpillNow({Location::Kind::kHeld, *waiting_.begin()}); }
  void Written(uint32_t cell, const PageArray* page, uint32_t position, int error);

  SlotTable& slots_;
  const std::unique_ptr<SpillFile> file_;
  const StoreClock& clock_;
  std::vector<Cell> cells_;
  Bitmap taken_;
  std::set<uint32_t> waiting_;
  size_t writing_ = 0;
  size_t spilled_ = 0;
  int disk_error_ = 0;
  Time retry_at_;
};

}  // namespace farheap::client
