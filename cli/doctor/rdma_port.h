#pragma once

#include <string>
#include <vector>

#include "cli/doctor/host.h"

namespace farheap::doctor {

// One port of an RDMA device, as sysfs describes it.
struct RdmaPort {
  enum class Kind {
    kRoce,
    kIwarp,
    kInfiniBand,
    kNoReliableConnections,  // EFA and usNIC.
  };

  static std::vector<RdmaPort> ReadAll(const Host& host);

  std::string name;    // "mlx5_0 port 1".
  std::string device;  // "mlx5_0".
  std::string driver;
  Kind kind = Kind::kRoce;
  std::string state;           // "ACTIVE", "INIT", "DOWN".
  std::string physical_state;  // "LinkUp", "Polling", "Disabled".
  std::string rate;
  bool in_software = false;
  bool only_roce_v1 = false;
  // Its own network interface first, then the VLANs and the like on top of that.
  std::vector<std::string> interfaces;
};

}  // namespace farheap::doctor
