#include "filesystem/volume/settings.h"

#include <algorithm>
#include <charconv>

#include "client/store_flags.h"
#include "common/base/page.h"
#include "common/text/size.h"
#include "common/text/text.h"

namespace farheap::fs {
namespace {

constexpr std::string_view kKernelOptions[] = {"rw",      "ro",    "dev",    "nodev", "suid",
                                               "nosuid",  "exec",  "noexec", "sync",  "async",
                                               "dirsync", "atime", "noatime"};
constexpr std::string_view kIdleOptions[] = {
    "defaults",      "auto",     "noauto",     "nofail",
    "_netdev",       "user",     "users",      "nouser",
    "owner",         "group",    "comment",    "relatime",
    "nostrictatime", "lazytime", "nolazytime", "default_permissions"};

Result<uint64_t> ParseMountSize(std::string_view text) {
  Result<uint64_t> bytes = ParseSize(text);
  if (!bytes || *bytes >= kPageSize) return bytes;
  return Error{Quoted(text) + " is too small to hold a file; give at least 4K", EINVAL};
}

Result<mode_t> ParseMode(std::string_view text) {
  mode_t mode = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), mode, 8);
  if (error == std::errc() && end == text.end() && mode <= 07777) return mode;
  return Error{Quoted(text) + " is not a mode; give octal digits, such as 700", EINVAL};
}

void Expand(std::string_view options, MountSettings& settings, std::vector<std::string>& words) {
  for (const std::string_view option : Split(options, ',')) {
    std::string name(option.substr(0, option.find('=')));
    // mount.fuse3 adds these whether or not the line has them.
    if (settings.from_fstab && (option == "suid" || option == "dev")) continue;
    if (std::ranges::count(kKernelOptions, option) > 0) {
      settings.kernel_options.emplace_back(option);
    } else if (option == "allow-suid" || option == "allow-dev") {
      settings.kernel_options.emplace_back(option.substr(option.find('-') + 1));
    } else if (option == "diratime" || option == "nodiratime") {
      settings.directory_access_times = option == "diratime";
    } else if (std::ranges::count(kIdleOptions, name) == 0 && !Lowercase(name).starts_with("x-")) {
      std::replace(name.begin(), name.end(), '_', '-');
      words.push_back(Format("--{}{}", name, option.substr(name.size())));
    }
  }
}

}  // namespace

void AddMountFlags(Flags& flags, MountSettings& settings) {
  flags.Value("size", "SIZE",
              "the most that the files may hold (default: half of the room that the servers have)",
              ParseInto(settings.size_bytes, ParseMountSize));
  flags.Value("mode", "OCTAL", "the permissions of the top directory (default: those of DIR)",
              ParseInto(settings.mode, ParseMode));
  flags.Switch("allow-other", "let other users in, as a mount by root always does", settings.allow_other);
  flags.Switch("foreground", "do not go to the background", settings.foreground);
  flags.Path("log", "FILE", "append the messages of the running mount here", StoreInto(settings.log_file));
  AddStoreFlags(flags, settings.store);
}

std::vector<std::string> ExpandMountOptions(std::span<const std::string> args, MountSettings& settings) {
  std::vector<std::string> words;
  bool flags_ended = false;
  for (size_t i = 0; i < args.size(); ++i) {
    flags_ended = flags_ended || args[i] == "--";
    if (!flags_ended && args[i] == "-o" && i + 1 < args.size()) {
      Expand(args[++i], settings, words);
    } else if (!flags_ended && args[i].starts_with("-o") && args[i].size() > 2) {
      Expand(args[i].substr(2), settings, words);
    } else {
      words.push_back(args[i]);
    }
  }
  return words;
}

}  // namespace farheap::fs
