#pragma once

#include <sys/stat.h>

#include <string>

#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap::swap {

// The socket of --socket, which only root and its owner may use. Its path goes with it.
class NbdListener {
 public:
  NbdListener() = default;
  NbdListener(const NbdListener&) = delete;
  NbdListener& operator=(const NbdListener&) = delete;
  ~NbdListener();

  // Replaces a socket that a dead daemon has left, and nothing else.
  Status Open(const std::string& path);
  int fd() const { return socket_.get(); }
  // Empty if there is no caller that may be served.
  Fd Accept() const;

 private:
  std::string path_;
  Fd socket_;
  struct stat file_{};
};

}  // namespace farheap::swap
