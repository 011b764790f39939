#pragma once

// The memory that the BPF hook shares with its loader. It is C, because the hook is.

#include <linux/types.h>

enum { kHookLanes = 8, kHookPages = 8192 };
// The values of PageUse.
enum { kHookSawUnused = 1, kHookSawUsed = 2 };

struct HookMemory {
  // For each lane, the thread that is looking now as the kernel numbers it, or zero.
  __u64 threads[kHookLanes];
  __u64 first_pages[kHookLanes];
  __u8 uses[kHookLanes][kHookPages];
};
