#include "pager/protocol/handshake.h"

#include <sys/socket.h>

#include <cerrno>

#include "common/arch/raw_syscall.h"

namespace farheap {
namespace {

struct Rights {
  alignas(cmsghdr) std::byte bytes[CMSG_SPACE(kKernelsMostDescriptors * sizeof(int))];

  cmsghdr* header() { return reinterpret_cast<cmsghdr*>(bytes); }
  int* descriptors() { return reinterpret_cast<int*>(CMSG_DATA(header())); }
};

}  // namespace

long SendMessage(int socket, std::span<const std::byte> message, std::span<const int> descriptors) {
  Rights rights{};
  size_t count = 0;
  for (const int fd : descriptors) {
    if (fd >= 0) rights.descriptors()[count++] = fd;
  }
  iovec data{const_cast<std::byte*>(message.data()), message.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  if (count > 0) {
    rights.header()->cmsg_len = CMSG_LEN(count * sizeof(int));
    rights.header()->cmsg_level = SOL_SOCKET;
    rights.header()->cmsg_type = SCM_RIGHTS;
    header.msg_control = &rights;
    header.msg_controllen = CMSG_SPACE(count * sizeof(int));
  }
  const long sent = RawSyscall(SYS_sendmsg, socket, &header, MSG_NOSIGNAL);
  return sent < 0 ? sent : 0;
}

long ReceiveMessage(int socket, std::span<std::byte> message, std::span<int> descriptors) {
  Rights rights{};
  iovec data{message.data(), message.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
  for (int& fd : descriptors) fd = -1;
  const long size = RawSyscall(SYS_recvmsg, socket, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
  if (size < 0) return size;
  const bool passed = header.msg_controllen > 0 && rights.header()->cmsg_type == SCM_RIGHTS;
  const size_t count = passed ? (rights.header()->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
  for (size_t i = 0; i < count; ++i) {
    if (i < descriptors.size()) {
      descriptors[i] = rights.descriptors()[i];
    } else {
      RawSyscall(SYS_close, rights.descriptors()[i]);
    }
  }
  if (size == 0) return -ECONNRESET;
  if ((header.msg_flags & MSG_CTRUNC) != 0) return -EMFILE;
  return static_cast<size_t>(size) == message.size() ? 0 : -EPROTO;
}

}  // namespace farheap
