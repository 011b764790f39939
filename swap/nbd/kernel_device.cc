#include "swap/nbd/kernel_device.h"

#include <linux/genetlink.h>
#include <linux/nbd-netlink.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <optional>
#include <tuple>

#include "common/base/page.h"
#include "common/os/read_file.h"
#include "swap/nbd/protocol.h"

namespace farheap::nbd {
namespace {

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename T>
T FrontOf(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

std::string Attribute(uint16_t type, const std::string& value) {
  std::string bytes = BytesOf(nlattr{static_cast<uint16_t>(NLA_HDRLEN + value.size()), type}) + value;
  bytes.resize(NLA_ALIGN(bytes.size()));
  return bytes;
}

template <typename T>
std::optional<T> FindAttribute(std::string_view attributes, uint16_t type) {
  for (nlattr next{}; (next = FrontOf<nlattr>(attributes)).nla_len >= NLA_HDRLEN;
       attributes.remove_prefix(std::min<size_t>(NLA_ALIGN(next.nla_len), attributes.size()))) {
    if (next.nla_type == type) return FrontOf<T>(attributes.substr(NLA_HDRLEN));
  }
  return std::nullopt;
}

// Returns the attributes of the reply.
Result<std::string> Call(uint16_t family, uint8_t command, const std::string& attributes) {
  const Fd netlink(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_GENERIC));
  constexpr size_t kHeaders = NLMSG_HDRLEN + GENL_HDRLEN;
  const std::string request = BytesOf(nlmsghdr{static_cast<uint32_t>(kHeaders + attributes.size()), family,
                                               NLM_F_REQUEST | NLM_F_ACK}) +
                              BytesOf(genlmsghdr{command, 1}) + attributes;
  if (send(netlink.get(), request.data(), request.size(), 0) < 0) return Error{"", errno};
  for (std::string reply;;) {
    std::array<char, 2 * kPageSize> buffer;
    const ssize_t size = recv(netlink.get(), buffer.data(), buffer.size(), 0);
    if (size < static_cast<ssize_t>(kHeaders)) return Error{"", errno};
    const std::string_view message(buffer.data(), static_cast<size_t>(size));
    if (FrontOf<nlmsghdr>(message).nlmsg_type != NLMSG_ERROR) {
      reply = message.substr(kHeaders);
    } else if (const int error = FrontOf<int>(message.substr(NLMSG_HDRLEN)); error != 0) {
      return Error{"", -error};
    } else {
      return reply;
    }
  }
}

std::optional<uint16_t> FindDriver() {
  const Result<std::string> driver =
      Call(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, Attribute(CTRL_ATTR_FAMILY_NAME, BytesOf(NBD_GENL_FAMILY_NAME)));
  return FindAttribute<uint16_t>(driver.value_or(""), CTRL_ATTR_FAMILY_ID);
}

}  // namespace

Result<KernelDevice> KernelDevice::Connect(const Fd& socket, uint64_t size_bytes) {
  const std::optional<uint16_t> driver = FindDriver();
  if (!driver)
    return Error{
        "the kernel has no nbd driver here; try 'modprobe nbd', and start farheap in the host's network "
        "namespace",
        ENOENT};
  // With a second socket, the kernel would time requests out whatever it is told.
  const std::string sockets =
      Attribute(NBD_SOCK_ITEM | NLA_F_NESTED, Attribute(NBD_SOCK_FD, BytesOf(socket.get())));
  const Result<std::string> connected =
      Call(*driver, NBD_CMD_CONNECT,
           Attribute(NBD_ATTR_SIZE_BYTES, BytesOf(size_bytes)) +
               Attribute(NBD_ATTR_BLOCK_SIZE_BYTES, BytesOf(uint64_t{kPageSize})) +
               Attribute(NBD_ATTR_SERVER_FLAGS, BytesOf(uint64_t{kHasFlags | kSendTrim})) +
               Attribute(NBD_ATTR_TIMEOUT, BytesOf(uint64_t{0})) +
               Attribute(NBD_ATTR_SOCKETS | NLA_F_NESTED, sockets));
  const std::optional<uint32_t> index = FindAttribute<uint32_t>(connected.value_or(""), NBD_ATTR_INDEX);
  if (!index)
    return SystemError("cannot make an nbd device", connected ? EPROTO : connected.error().code,
                       "see the kernel's log");
  KernelDevice device;
  device.index_ = *index;
  device.owner_ = device.ReadOwner();
  return device;
}

KernelDevice KernelDevice::FromText(const std::string& text) {
  KernelDevice device;
  device.index_ = static_cast<uint32_t>(std::stoul(text));
  device.owner_ = text.substr(text.find(' ') + 1);
  return device;
}

bool KernelDevice::HasNewOwner() const {
  const std::string owner = ReadOwner();
  return !owner.empty() && !owner_.empty() && owner != owner_;
}

void KernelDevice::Disconnect() const {
  if (const std::optional<uint16_t> driver = FindDriver(); driver && ReadOwner() == owner_)
    std::ignore = Call(*driver, NBD_CMD_DISCONNECT, Attribute(NBD_ATTR_INDEX, BytesOf(index_)));
}

std::string KernelDevice::ReadOwner() const { return ReadTrimmed("/sys/block/" + name() + "/pid"); }

}  // namespace farheap::nbd
