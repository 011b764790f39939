#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/net/address.h"
#include "common/os/fd.h"

// Non-blocking stream sockets. A unix path that starts with '@' is abstract.
namespace farheap {

struct TcpOptions {
  std::string source_address;  // Empty follows the routes.
  std::optional<uint8_t> traffic_class;
};

Result<Fd> ConnectUnix(const std::string& path, Time deadline, int type = SOCK_STREAM);
Result<Fd> ListenUnix(const std::string& path, int backlog = 4096, int type = SOCK_STREAM);
// Waits while another thread does `work` in a network namespace. The sockets that it makes stay there.
Status RunInNetwork(const Fd& network, const std::function<void()>& work);
// The process at the other end of a unix socket.
std::optional<ucred> PeerOf(int socket);

Result<Fd> ConnectTcp(const Address& address, const TcpOptions& options, Time deadline);
Result<Fd> ListenTcp(const Address& address, int backlog = 4096);

// Sends at once, and has the kernel notice a dead peer while both ends sleep.
void TuneTcp(int socket);
void SetTrafficClass(int socket, uint8_t traffic_class);

// The local address that `text` names, or nothing if it is empty.
Result<std::optional<Address>> SourceAddress(const std::string& text);

// The system's reason alone, for a caller that names the step.
Error SystemReason(int code = errno);

}  // namespace farheap
