#pragma once

// What the service does with its privilege. docs/guide/security.md has the threat model.

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "common/base/page.h"
#include "common/base/range.h"
#include "common/base/result.h"
#include "common/os/fd.h"

namespace farheap {

// The pid behind a pidfd, if the process is wholly this user's and not closed to them, as one is after a
// setuid.
std::optional<pid_t> OwnProcess(const Fd& process, uid_t user);

// Has another thread answer a kMeasureFile on `socket`.
Status MeasureFileFor(uid_t user, const Fd& socket, const Fd& process, ByteRange mapping);

// Fails if this process lacks the privilege itself.
Status CheckCanLend();
// Calls UFFDIO_API with fork events on a caller's descriptor, if that is a userfaultfd.
Status EnableForksFor(const Fd& userfault, uint64_t features);
// Closes a descriptor that a caller has sent, without waiting for it.
void Discard(Fd descriptor);
// The same for a caller's connection, whose unread messages may hold such descriptors.
void HangUp(Fd socket);

}  // namespace farheap
