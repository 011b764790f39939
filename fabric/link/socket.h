#pragma once

#include <cstdint>
#include <string>

#include "common/base/clock.h"
#include "common/base/result.h"
#include "common/net/address.h"
#include "common/os/fd.h"
#include "fabric/options.h"

// Non-blocking stream sockets. A unix path that starts with '@' is abstract.
namespace farheap::fabric {

Result<Fd> ConnectUnix(const std::string& path, Time deadline);
Result<Fd> ListenUnix(const std::string& path);

Result<Fd> ConnectTcp(const Address& address, const ConnectOptions& options, Time deadline);
// The two halves of ConnectTcp, between which the socket must become writable.
Result<Fd> StartTcp(const Address& address, const ConnectOptions& options);
Status ConnectOutcome(int socket);
Result<Fd> ListenTcp(const Address& address);

// Sends at once, and has the kernel notice a dead peer while both ends sleep.
void TuneTcp(int socket);
void SetTrafficClass(int socket, uint8_t traffic_class);

// The local address that the options ask for, if they do.
Result<std::optional<Address>> SourceAddress(const ConnectOptions& options);

// The system's reason alone, for a caller that names the step.
Error Reason(int code = errno);

}  // namespace farheap::fabric
