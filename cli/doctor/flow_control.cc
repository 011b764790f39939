#include "cli/doctor/flow_control.h"

#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "common/base/page.h"
#include "common/os/fd.h"

namespace farheap::doctor {
namespace {

// The payload of the first attribute of that type; empty if there is none.
std::string_view FindAttribute(std::string_view attributes, uint16_t type) {
  nlattr header{};
  while (attributes.size() >= sizeof header) {
    std::memcpy(&header, attributes.data(), sizeof header);
    if (header.nla_len < sizeof header || header.nla_len > attributes.size()) break;
    if ((header.nla_type & NLA_TYPE_MASK) == type)
      return attributes.substr(sizeof header, header.nla_len - sizeof header);
    attributes.remove_prefix(std::min<size_t>(NLA_ALIGN(header.nla_len), attributes.size()));
  }
  return {};
}

}  // namespace

std::optional<uint8_t> ReadFlowControl(const std::string& interface) {
  struct Request {
    nlmsghdr header{.nlmsg_len = sizeof(Request), .nlmsg_type = RTM_GETDCB, .nlmsg_flags = NLM_F_REQUEST};
    dcbmsg command{.dcb_family = AF_UNSPEC, .cmd = DCB_CMD_IEEE_GET};
    nlattr name_header{.nla_len = sizeof(nlattr) + IFNAMSIZ, .nla_type = DCB_ATTR_IFNAME};
    std::array<char, IFNAMSIZ> name{};
  } request;
  interface.copy(request.name.data(), request.name.size() - 1);
  const Fd netlink(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (!netlink || send(netlink.get(), &request, sizeof request, 0) < 0) return {};
  // The kernel has answered by the time `send` returns.
  std::string reply(32 * kKiB, '\0');
  const ssize_t got = recv(netlink.get(), reply.data(), reply.size(), MSG_DONTWAIT);
  if (got < 0) return {};
  return ParseFlowControl(std::string_view{reply}.substr(0, static_cast<size_t>(got)));
}

std::optional<uint8_t> ParseFlowControl(std::string_view reply) {
  constexpr size_t kHeaders = sizeof(nlmsghdr) + sizeof(dcbmsg);
  if (reply.size() < kHeaders) return {};
  nlmsghdr header{};
  std::memcpy(&header, reply.data(), sizeof header);
  if (header.nlmsg_type != RTM_GETDCB) return {};
  const std::string_view settings =
      FindAttribute(FindAttribute(reply.substr(kHeaders), DCB_ATTR_IEEE), DCB_ATTR_IEEE_PFC);
  if (settings.size() <= offsetof(ieee_pfc, pfc_en)) return {};
  return static_cast<uint8_t>(settings[offsetof(ieee_pfc, pfc_en)]);
}

}  // namespace farheap::doctor
