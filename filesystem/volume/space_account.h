#pragma once

#include <optional>

#include "client/store.h"
#include "common/os/fd.h"
#include "filesystem/volume/node.h"
#include "filesystem/volume/settings.h"

namespace farheap::fs {

// Counts the pages that files use, and decides whether another fits. The store itself takes any page, and
// would keep those that fit nowhere in this process's memory.
class SpaceAccount {
 public:
  enum class Verdict { kGo, kWait, kFull };

  SpaceAccount(Store& store, const MountSettings& settings);

  // Whether a page may be written now in the place of `old`.
  Verdict Admit(FilePage old);
  // Whether a new page would be refused now.
  bool Spent() const { return AtLimit() || only_reserved_since_ || (full_since_ && store_.Full()); }

  // Every change to a file's pages is one of these.
  void Write(File& file, uint64_t number, PageBytes bytes);
  void Mark(File& file, uint64_t number, FilePage page);
  void Erase(File& file, Range<uint64_t> numbers);

  uint64_t used_pages() const { return used_; }
  uint64_t FreePages() const;
  uint64_t pages_written() const { return written_; }

 private:
  bool AtLimit() const { return used_ >= most_pages_ && used_ >= MostPages(); }
  // Without --size this is half of the most room that there has been, so it grows when a server joins.
  uint64_t MostPages() const;
  uint64_t Room() const;
  bool OnlyReservedLeft();
  // A refused write-back is data lost, so it is worth waiting for a server that is only late. Starts the
  // clock `since` if it is not running.
  bool WorthWaiting(std::optional<Time>& since);
  void Survey(Time now);
  Verdict Refuse(std::string_view reason);
  void Drop(FilePage page);

  Store& store_;
  const bool has_size_;
  mutable uint64_t most_pages_;
  const Duration patience_;
  // Not its path, which may lead into the mount, where the daemon would wait for itself.
  const Fd spill_dir_;
  uint64_t used_ = 0;
  uint64_t reserved_ = 0;
  uint64_t written_ = 0;
  // New pages that are known to fit beside the reserved ones.
  uint64_t unreserved_ = 0;
  // What a drain with nowhere to go may leave in this process. Overwriting its pages frees no place, and
  // refusing that would destroy data for the sake of a drain.
  uint64_t stranded_bytes_ = 0;
  std::optional<Time> full_since_;
  std::optional<Time> only_reserved_since_;
  Time surveyed_at_;
  bool server_may_return_ = false;
  bool server_reconnects_ = false;  // The store decides how long that is waited for.
  bool warned_ = false;
};

}  // namespace farheap::fs
