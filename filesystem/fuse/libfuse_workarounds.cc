#include "filesystem/fuse/libfuse_workarounds.h"

#include <linux/fuse.h>
#include <unistd.h>

namespace farheap::fs {
namespace {

// libfuse answers INIT on the thread that read it, before it reads another request.
thread_local bool answering_init = false;

}  // namespace

ssize_t ReadRequest(int device, void* buffer, size_t size, void*) {
  const ssize_t length = read(device, buffer, size);
  if (length < static_cast<ssize_t>(sizeof(fuse_in_header))) return length;
  uint32_t& opcode = static_cast<fuse_in_header*>(buffer)->opcode;
  answering_init = opcode == FUSE_INIT;
  if (opcode == FUSE_TMPFILE) opcode = FUSE_CREATE;
  return length;
}

ssize_t WriteReply(int device, iovec* parts, int count, void*) {
  if (answering_init && count == 2 && parts[1].iov_len == sizeof(fuse_init_out)) {
    static_cast<fuse_init_out*>(parts[1].iov_base)->flags |= FUSE_HANDLE_KILLPRIV_V2;
  }
  return writev(device, parts, count);
}

}  // namespace farheap::fs
