// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
//
// MADV_COLD clears the accessed bit of each page, and first passes its page table entry to vm_normal_folio.
// This hook notes the bit there. It changes nothing, and ignores every thread but those that have a lane.

#include <linux/bpf.h>
// This comes second, because it needs the first one's types.
#include <bpf/bpf_helpers.h>

#include "pager/hits/hook_memory.h"

enum { kAddressArgument = 1, kEntryArgument = 2, kPageShift = 12, kAccessedBit = 5 };

struct HookMemory memory;

SEC("fentry/vm_normal_folio")
int note_entry(const __u64* arguments) {
  const __u64 own = bpf_get_current_pid_tgid();
#pragma unroll
  for (int lane = 0; lane < kHookLanes; ++lane) {
    if (memory.threads[lane] != own || own == 0) continue;
    __u64 index = (arguments[kAddressArgument] >> kPageShift) - memory.first_pages[lane];
    barrier_var(index);
    if (index < kHookPages)
      memory.uses[lane][index] = kHookSawUnused + (arguments[kEntryArgument] >> kAccessedBit & 1);
    break;
  }
  return 0;
}

// A thread in a PID namespace cannot learn the kernel's number for itself in any other way.
SEC("syscall")
int take_lane(const __u64* lane) {
  memory.threads[*lane % kHookLanes] = bpf_get_current_pid_tgid();
  return 0;
}

char hook_license[] SEC("license") = "GPL";
