#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace farheap::testing {

// A new directory whose path is short enough for sockets. It is removed with all that it holds.
// A `name` is a path within it, with or without a leading slash.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::string& path() const { return path_; }
  std::string Path(const std::string& name) const {
    return path_ + (name.starts_with('/') ? "" : "/") + name;
  }
  // Makes or rewrites a file, with any directories that are missing, and returns its path.
  std::string Write(const std::string& name, std::string_view text, mode_t mode = 0600) const;
  void Remove(const std::string& name) const;

 private:
  std::string path_ = "/tmp/farheap-test-XXXXXX";
};

}  // namespace farheap::testing
