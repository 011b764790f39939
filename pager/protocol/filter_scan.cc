#include "pager/protocol/filter_scan.h"

#include <linux/seccomp.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "common/arch/machine.h"

namespace farheap {
namespace {

bool Deadly(uint32_t answer) {
  const uint32_t action = answer & SECCOMP_RET_ACTION_FULL;
  return action == SECCOMP_RET_KILL_THREAD || action == SECCOMP_RET_KILL_PROCESS ||
         action == SECCOMP_RET_TRAP;
}

// Follows the tests of the call's number and architecture, and of its third argument if that is given. Once
// the answer depends on anything else, any deadly one further on counts.
bool CanBeDeadly(const sock_fprog& filter, uint32_t call, std::optional<uint32_t> third = {}) {
  constexpr uint32_t kThird = offsetof(seccomp_data, args) + 2 * sizeof(uint64_t);
  const sock_filter* at = filter.filter;
  const sock_filter* const end = at + filter.len;
  for (uint32_t value = 0; at < end; ++at) {
    if (at->code == (BPF_RET | BPF_K)) return Deadly(at->k);
    if (at->code == (BPF_LD | BPF_W | BPF_ABS) && at->k <= offsetof(seccomp_data, arch)) {
      value = at->k == offsetof(seccomp_data, nr) ? call : kAuditArch;
    } else if (at->code == (BPF_LD | BPF_W | BPF_ABS) && third && (at->k == kThird || at->k == kThird + 4)) {
      value = at->k == kThird ? *third : 0;
    } else if (at->code == (BPF_ALU | BPF_AND | BPF_K)) {
      value &= at->k;
    } else if (at->code == (BPF_JMP | BPF_JSET | BPF_K)) {
      at += (value & at->k) != 0 ? at->jt : at->jf;
    } else if (at->code == (BPF_JMP | BPF_JA)) {
      at += at->k;
    } else if (at->code == (BPF_JMP | BPF_JEQ | BPF_K)) {
      at += value == at->k ? at->jt : at->jf;
    } else if (at->code == (BPF_JMP | BPF_JGE | BPF_K)) {
      at += value >= at->k ? at->jt : at->jf;
    } else if (at->code == (BPF_JMP | BPF_JGT | BPF_K)) {
      at += value > at->k ? at->jt : at->jf;
    } else {
      break;
    }
  }
  return at < end &&
         std::any_of(
             at, end,
             [](const sock_filter& step) { return BPF_CLASS(step.code) == BPF_RET && Deadly(step.k); });
}

}  // namespace

bool KillsFor(const sock_fprog& filter, uint32_t call) { return CanBeDeadly(filter, call); }

bool KillsForAny(const sock_fprog& filter, std::span<const SystemCall> calls) {
  return std::ranges::any_of(calls, [&](const SystemCall& call) { return CanBeDeadly(filter, call.number); });
}

bool KillsForAdvice(const sock_fprog& filter, uint32_t advice) {
  return CanBeDeadly(filter, SYS_madvise, advice);
}

bool KillsThreads(const sock_fprog& filter) {
  return std::any_of(filter.filter, filter.filter + filter.len, [](const sock_filter& step) {
    return BPF_CLASS(step.code) == BPF_RET && (step.k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_KILL_THREAD;
  });
}

}  // namespace farheap
