#pragma once

#include <cstdint>
#include <string>

#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap::nbd {

// A block device of the kernel's nbd driver. It is set up through netlink, because the older ioctl would
// disconnect it whenever its caller is stopped or frozen.
class KernelDevice {
 public:
  // The kernel picks a free device, and sends its requests to `socket`. They never time out.
  static Result<KernelDevice> Connect(const Fd& socket, uint64_t size_bytes);
  // These pass a device on to another process.
  static KernelDevice FromText(const std::string& text);
  std::string ToText() const { return std::to_string(index_) + " " + owner_; }

  // Whether somebody else has freed the device, and it has been connected again since.
  bool HasNewOwner() const;
  // Frees the device, unless somebody else has, and fails the requests that are open. Closing the socket does
  // neither.
  void Disconnect() const;

  std::string name() const { return "nbd" + std::to_string(index_); }
  std::string path() const { return "/dev/" + name(); }

 private:
  // The id of the process that has connected the device, even if it has ended. Empty for a free device.
  std::string ReadOwner() const;

  uint32_t index_ = 0;
  std::string owner_;
};

}  // namespace farheap::nbd
