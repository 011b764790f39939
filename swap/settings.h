#pragma once

#include <string>

#include "client/settings.h"
#include "common/text/flags.h"

namespace farheap::swap {

struct SwapSettings {
  uint64_t size_bytes = 0;
  std::string socket;  // Empty for a device of the kernel.
  uint64_t priority = 10;
  bool foreground = false;
  std::string log_file;
  StoreSettings store;
};

void AddSwapFlags(Flags& flags, SwapSettings& settings);
// After parsing.
Status CheckSwapFlags(const Flags& flags, const SwapSettings& settings);

}  // namespace farheap::swap
