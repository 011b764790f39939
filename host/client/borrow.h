#pragma once

#include "host/client/client.h"
#include "pager/linux/kernel_support.h"

namespace farheap {

// ProbeKernel, with what the host service at `path` lends a user who lacks the privilege.
inline Result<KernelSupport> ProbeKernelWithHost(const std::string& path) {
  Result<KernelSupport> kernel = ProbeKernel();
  if (kernel ? kernel->follows_forks : kernel.error().code != EACCES && kernel.error().code != EPERM)
    return kernel;
  Result<Fd> device = BorrowDescriptor(path, HostMessage::kLendDevice);
  if (!device && !kernel && device.error().code == EPERM)
    return Error{"cannot open userfaultfd: " + device.error().message, EACCES};
  if (!device) return kernel;
  UseLentDevice(std::move(*device));
  kernel = ProbeKernel();
  if (kernel) kernel->follows_forks = true;
  return kernel;
}

}  // namespace farheap
