#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/settings.h"
#include "common/text/flags.h"

namespace farheap::fs {

struct MountSettings {
  std::string directory;
  StoreSettings store;
  std::optional<uint64_t> size_bytes;
  // Of the top directory.
  std::optional<mode_t> mode;
  uid_t owner = 0;
  gid_t group = 0;
  bool allow_other = false;
  bool from_fstab = false;  // Started by mount(8).
  bool foreground = false;
  std::string log_file;
  bool directory_access_times = true;
  // Those of mount(8)'s options that the kernel carries out, such as "noexec".
  std::vector<std::string> kernel_options;
};

// `settings` must outlive Parse.
void AddMountFlags(Flags& flags, MountSettings& settings);

// Returns `args` with each `-o NAME=VALUE,NAME` spelled as flags, which is how a line of /etc/fstab arrives.
// The kernel's options go to `settings`, and those that only mount(8) reads are dropped.
std::vector<std::string> ExpandMountOptions(std::span<const std::string> args, MountSettings& settings);

}  // namespace farheap::fs
