#pragma once

#include <sys/types.h>

#include <array>
#include <memory>

#include "common/os/fd.h"

namespace farheap {

// Has the kernel kill a process if this process's descriptors are closed by its death, and keeps a
// userfaultfd open until that signal has been sent. Destroying the object kills nobody.
class KillOnClose {
 public:
  // Null if it cannot be arranged.
  static std::unique_ptr<KillOnClose> Arrange(pid_t victim, int userfault);
  ~KillOnClose();

 private:
  std::array<Fd, 2> sockets_;
};

}  // namespace farheap
