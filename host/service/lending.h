#pragma once

// What the service does with its privilege. docs/guide/security.md has the threat model.

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap {

// Whether the process that connected was then root, the service's own user, or in the group.
bool MayUseService(int socket, std::optional<gid_t> group);
// Fails if this process lacks the privilege itself.
Status CheckCanLend();
// Calls UFFDIO_API with fork events on a caller's descriptor, if that is a userfaultfd.
Status EnableForksFor(const Fd& userfault, uint64_t features);
// Closes a descriptor that a caller has sent, without waiting for it.
void Discard(Fd descriptor);
// The same for a caller's connection, whose unread messages may hold such descriptors.
void HangUp(Fd socket);

}  // namespace farheap
