#pragma once

#include <unistd.h>

#include <array>
#include <climits>
#include <string>

namespace farheap {

inline std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  return host.data();
}

}  // namespace farheap
