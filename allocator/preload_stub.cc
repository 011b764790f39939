// All of libfarheap_preload.so. musl's loader reads LD_PRELOAD too, and fails on anything that needs glibc.
// So this file needs no library, and names libfarheap_glibc.so as its auxiliary one, which only glibc's
// loader loads.

#include "common/arch/raw_syscall.h"

extern "C" {
[[gnu::weak]] extern const char farheap_services_2;
[[gnu::weak]] const char* gnu_get_libc_version();
}

// glibc says nothing if an auxiliary library is missing.
[[gnu::constructor]] static void WarnIfAlone() {
  static constexpr char kLine[] =
      "farheap: all memory stays local: libfarheap_glibc.so is not beside libfarheap_preload.so; preload "
      "that file where it is installed, not a link or a copy\n";
  if (gnu_get_libc_version != nullptr && &farheap_services_2 == nullptr)
    farheap::RawSyscall(SYS_write, 2, kLine, sizeof kLine - 1);
}
