#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace farheap::doctor {

// The priorities for which a network interface has IEEE priority flow control on, one bit each. Nothing
// if its driver does not say.
std::optional<uint8_t> ReadFlowControl(const std::string& interface);

// The same, from the kernel's netlink reply to DCB_CMD_IEEE_GET.
std::optional<uint8_t> ParseFlowControl(std::string_view reply);

}  // namespace farheap::doctor
