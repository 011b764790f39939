#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <string_view>

// Two parts of the kernel's protocol that libfuse 3.14 does not support. These functions are the session's
// way to the device, and edit the messages as they pass.
namespace farheap::fs {

// O_TMPFILE arrives as a request to create this name, which no file can have.
inline constexpr std::string_view kTemporaryFileName = "/";

ssize_t ReadRequest(int device, void* buffer, size_t size, void* user_data);

// Adds FUSE_HANDLE_KILLPRIV_V2 to the answer to INIT. Without it, every write into the page cache waits
// for the daemon to say whether the file has capabilities. With it, the daemon must clear set-ID bits.
ssize_t WriteReply(int device, iovec* parts, int count, void* user_data);

}  // namespace farheap::fs
