#pragma once

#include <sys/uio.h>

#include <cstddef>

#include "allocator/runtime/mappings.h"

namespace farheap {

// Lives as long as a call of process_vm_writev, which pins the pages that it writes. Where the kernel does
// not show pins, the pager is told to leave those addresses alone meanwhile.
class RemoteWrite {
 public:
  RemoteWrite(const iovec* remote, size_t count);
  RemoteWrite(const RemoteWrite&) = delete;
  RemoteWrite& operator=(const RemoteWrite&) = delete;
  ~RemoteWrite();

 private:
  ByteRange held_;
};

}  // namespace farheap
