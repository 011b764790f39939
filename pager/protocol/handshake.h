#pragma once

// How an agent joins its job. Nothing here uses libc's state, so the agent can call it.

#include <cstddef>
#include <cstdint>
#include <span>

namespace farheap {

// Any change to the layout or the meaning of these messages or of AgentChannel needs a new version.
inline constexpr uint32_t kAgentProtocolVersion = 6;

// With the process's stderr, if it has one.
struct AgentHello {
  uint32_t version;
  // 1 if this is no agent, but the command, which waits until the pager has written its statistics. It is no
  // bool, because valgrind would warn of the padding.
  uint32_t exits;
  uint64_t agent_secret;
};

// With the channel's memory, the log and, if the pager can open it, /dev/userfaultfd.
struct Welcome {
  uint64_t pager_secret;
};

// With a new userfaultfd, unless there is a token. With `has_ring`, the two sockets and the gate of a
// UserfaultHolder follow. Last comes /proc/self/mem, if that can be opened.
struct AttachRequest {
  uint64_t token;  // Of an address space that the pager serves already, or 0.
  uint64_t signal_pages;
  int32_t agent_tid;
  bool forked;    // The pages that it has are probably still its parent's.
  bool injected;  // The process has no preload.
  bool has_ring;
  uint32_t parent;  // The `space` that its parent was told, or 0.
};

// With the space's userfaultfd, and a pipe whose other end closes only when the pager and its supervisor have
// ended.
struct AttachReply {
  int32_t error;   // ECANCELED if the job is being detached.
  uint32_t space;  // One more than the pager's number for it.
  bool follows_forks;
  bool can_move;
  bool dumps_are_piped;
  bool held_by_ring;  // A UserfaultHolder has the userfaultfd.
};

inline constexpr size_t kMaxPassedDescriptors = 3;
inline constexpr size_t kKernelsMostDescriptors = 253;  // SCM_MAX_FD

// Both return 0 or -errno. A message of another size is -EPROTO, and the peer's end -ECONNRESET.
long SendMessage(int socket, std::span<const std::byte> message, std::span<const int> descriptors);
// Descriptors that were not passed read -1.
long ReceiveMessage(int socket, std::span<std::byte> message, std::span<int> descriptors);

template <typename Message>
long Send(int socket, const Message& message, std::span<const int> descriptors = {}) {
  return SendMessage(socket, std::as_bytes(std::span(&message, 1)), descriptors);
}

template <typename Message>
long Receive(int socket, Message& message, std::span<int> descriptors = {}) {
  return ReceiveMessage(socket, std::as_writable_bytes(std::span(&message, 1)), descriptors);
}

}  // namespace farheap
