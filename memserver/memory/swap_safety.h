#pragma once

namespace farheap::memserver {

// This host may swap to this server, or to a host that does. The server must then never wait for swap.

// Call when a swap device has reserved room. Locks the server's own memory, if its limit allows that.
void StartServingSwap();
// Once that has been called, keeps the kernel's allocations for this thread from waiting for swap. It takes
// CAP_SYS_RESOURCE and CAP_SYS_NICE.
void KeepThreadFromSwap();

}  // namespace farheap::memserver
