#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "pager/linux/kernel_support.h"

namespace farheap::doctor {

// What the checks judge: the answers of system calls, and where the files are. The checks themselves
// only read files, so they run as well on the record of another machine.
struct Host {
  static Host Observe();

  // These take a path from `root`.
  std::string Read(const std::string& path) const;
  std::vector<std::string> List(const std::string& path) const;
  bool Has(const std::string& path) const;
  bool MayReadAndWrite(const std::string& path) const;

  std::string root;
  std::string user;
  std::string kernel_release;
  Result<KernelSupport> kernel = Error{};
  bool has_farheap_group = false;
  bool has_fusermount = false;
  bool may_mount = false;
  std::optional<uint64_t> memlock_bytes;  // Empty if this process may lock any amount.
  uint64_t rdma_servers = 0;              // Of those that the user has named.
  // By network interface, less link-local addresses.
  std::map<std::string, std::vector<std::string>> addresses;
  // By network interface, where it can be read: bit i is set if flow control is on for priority i.
  std::map<std::string, uint8_t> flow_control;
  // By RDMA device, where it can be opened: its limits, in words.
  std::map<std::string, std::string> device_limits;
};

}  // namespace farheap::doctor
