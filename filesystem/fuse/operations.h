#pragma once

#define FUSE_USE_VERSION 34
#include <fuse3/fuse_lowlevel.h>

#include <unordered_map>

#include "filesystem/fuse/cache_flusher.h"
#include "filesystem/volume/volume.h"

namespace farheap::fs {

// A file that is open for writing.
struct WriteHandle {
  // File::failures as it was when a write, and a close, last reported it.
  uint32_t failures_at_write = 0;
  uint32_t failures_at_close = 0;
};

// What the handlers of the kernel's requests work on. It is the session's user data.
struct Context {
  Volume& volume;
  fuse_session* session = nullptr;
  std::unique_ptr<CacheFlusher> flusher;
  // By the handle that the kernel was given. Files that are open only for reading have handle zero.
  std::unordered_map<uint64_t, WriteHandle> writers;
  uint64_t last_handle = 0;
};

// Every change comes through this kernel, so what it has cached never goes stale.
inline constexpr double kCacheSeconds = 1e8;

inline Context& ContextOf(fuse_req_t request) { return *static_cast<Context*>(fuse_req_userdata(request)); }
inline Volume& VolumeOf(fuse_req_t request) { return ContextOf(request).volume; }
inline Node& NodeOf(fuse_req_t request, fuse_ino_t number) { return VolumeOf(request).tree()[number]; }
// Null unless the file is open for writing.
inline WriteHandle* WriterOf(fuse_req_t request, const fuse_file_info* info) {
  return info != nullptr && info->fh != 0 ? &ContextOf(request).writers.at(info->fh) : nullptr;
}

// Counts one more reference of the kernel's, which is about to be given this entry.
fuse_entry_param Introduce(Node& node);
// A node that belongs to the request's caller.
Tree::NewNode NewNodeFor(fuse_req_t request, mode_t mode);

// Clears the set-ID bits as a change by the request's caller does. True if any was set.
bool DropSetId(fuse_req_t request, Node& node);

void AddNameOperations(fuse_lowlevel_ops& operations);
void AddAttributeOperations(fuse_lowlevel_ops& operations);
void AddFileOperations(fuse_lowlevel_ops& operations);

}  // namespace farheap::fs
