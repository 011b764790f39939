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
  // The device that another process has connected. `path` is what its path() gave.
  static Result<KernelDevice> At(const std::string& path);
  // Frees the device, and fails the requests that are open. Closing the socket does neither.
  void Disconnect() const;

  std::string name() const { return "nbd" + std::to_string(index_); }
  std::string path() const { return "/dev/" + name(); }

 private:
  static Result<KernelDevice> OpenDriver();
  // Returns the attributes of the reply.
  Result<std::string> Call(uint16_t family, uint8_t command, const std::string& attributes) const;

  Fd netlink_;
  uint16_t family_ = 0;
  uint32_t index_ = 0;
};

// The id of the process that has connected the device at `path`, even if it has ended. Empty for a free
// device.
std::string ConnectedBy(const std::string& path);

}  // namespace farheap::nbd
