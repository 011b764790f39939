#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <ctime>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "filesystem/volume/directory.h"
#include "filesystem/volume/page_map.h"

namespace farheap::fs {

// A regular file's data. In its last page, the bytes past `size` are zeros.
struct File {
  PageMap pages;
  uint64_t size = 0;
  // The handles through which the kernel may hold dirty pages.
  uint32_t writers = 0;
  // How many write-backs have failed. Each handle compares it with the count that it has reported.
  uint32_t failures = 0;
};

using Xattrs = std::map<std::string, std::string, std::less<>>;

// An inode. It lives while it has a name, the kernel knows it, or it is open.
struct Node {
  File& file() { return std::get<File>(body); }
  Directory& directory() const { return *std::get<std::unique_ptr<Directory>>(body); }
  const std::string& target() const { return std::get<std::string>(body); }
  bool is_directory() const { return S_ISDIR(mode); }

  uint64_t number = 0;
  uint64_t generation = 0;
  uint64_t lookups = 0;
  uint32_t handles = 0;
  uint32_t links = 0;
  mode_t mode = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  timespec accessed{};
  timespec modified{};
  timespec changed{};
  std::unique_ptr<Xattrs> xattrs;
  // A device's number (zero for a FIFO or a socket), a file, a directory, or a symbolic link's target.
  std::variant<dev_t, File, std::unique_ptr<Directory>, std::string> body;
};

// By the clock with which the kernel stamps the files that it caches.
timespec Now();

struct stat StatusOf(const Node& node);

// Moves the access time as `relatime` does.
void NoteAccess(Node& node);

// Clears the set-user-ID and set-group-ID bits. True if either was set. A member of the file's group leaves
// the second on a file that the group cannot execute.
bool DropSetId(Node& node, bool by_member);

}  // namespace farheap::fs
