#pragma once

#include <string>

#include "filesystem/fuse/operations.h"
#include "filesystem/volume/settings.h"

namespace farheap::fs {

// The mount and its connection to the kernel. Destroying it unmounts, if the directory still leads here.
class FuseSession {
 public:
  enum class Outcome { kServed, kIdle, kUnmounted };

  // The volume must outlive the session.
  explicit FuseSession(Volume& volume) : context_{.volume = volume} {}
  FuseSession(const FuseSession&) = delete;
  ~FuseSession();

  // The calls below need this to have succeeded.
  Status Mount(const MountSettings& settings);
  // Takes one request, if there is one. Never blocks.
  Result<Outcome> Serve();
  // Readable when there is a request.
  int fd() const { return fuse_session_fd(context_.session); }
  dev_t device() const { return device_; }
  CacheFlusher& flusher() { return *context_.flusher; }

 private:
  Context context_;
  fuse_buf request_{};
  std::string directory_;
  dev_t device_ = 0;
};

}  // namespace farheap::fs
