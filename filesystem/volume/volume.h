#pragma once

#include <sys/statvfs.h>

#include <optional>

#include "client/store.h"
#include "common/text/json.h"
#include "filesystem/volume/changes.h"
#include "filesystem/volume/reads.h"
#include "filesystem/volume/settings.h"
#include "filesystem/volume/space_account.h"
#include "filesystem/volume/tree.h"

namespace farheap::fs {

// The contents of one mount: its names here, and its data in the store. It knows nothing of FUSE.
class Volume {
 public:
  // Both must outlive the volume.
  Volume(Store& store, const MountSettings& settings);

  Tree& tree() { return tree_; }
  Reads& reads() { return reads_; }
  Changes& changes() { return changes_; }
  const SpaceAccount& account() const { return account_; }

  // Notes that the node was read, unless the mount is `noatime`, or `nodiratime` and this is a directory.
  void Accessed(Node& node) const;

  // Does all that can be done without waiting. True if a read or a change came closer to its end.
  bool Poll();
  // As the store's.
  std::optional<Duration> PrepareToSleep();

  struct statvfs Usage() const;
  // The object of `farheap status --json`.
  Json Report() const;

 private:
  Store& store_;
  const MountSettings& settings_;
  const bool keeps_access_times_;
  SpaceAccount account_;
  Reads reads_;
  Changes changes_;
  Tree tree_;
  bool reported_loss_ = false;
};

}  // namespace farheap::fs
