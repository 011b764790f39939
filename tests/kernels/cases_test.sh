#!/usr/bin/env bash
# Cases that need a setting, a module or a device of the kernel's.
source tests/kernels/guest.sh

check migration pages '' "${RUN[@]}" $BIN/migration_during_eviction 32 15

start_ksm
check merging_by_advice pages '' "${RUN[@]}" $BIN/merged_pages_keep_writes 16
check merging_by_prctl pages '' "${RUN[@]}" $BIN/merged_pages_keep_writes 16 prctl
stop_ksm

modprobe -aq tls gcm ghash-generic ctr aesni-intel || true
check kernel_tls pages 'refused kernel TLS' "${RUN[@]}" $BIN/held_pages tls_is_refused
check inherited_kernel_tls local 'keeps all its memory local.*kernel TLS' \
  $BIN/held_pages exec_with_tls "${RUN[@]}" $BIN/held_pages page

# /dev/job is on 9p, which like NFS is not known to pin.
touch /dev/job/direct
check direct_io_without_pins pages 'refused O_DIRECT' "${RUN[@]}" $BIN/held_pages direct_is_refused /dev/job/direct

mkdir "$SCRATCH/fuse"
$BIN/direct_fuse "$SCRATCH/fuse"
if printf '6.9\n%s\n' "$(uname -r)" | sort -VC; then
  check fuse_direct_io pages '' "${RUN[@]}" $BIN/held_pages read "$SCRATCH/fuse/pattern"
else
  check fuse_direct_io local 'does not pin pages' "${RUN[@]}" $BIN/held_pages read "$SCRATCH/fuse/pattern"
fi
umount "$SCRATCH/fuse"

if kernel_sees_pinning; then
  check libfabric local '' "${RUN[@]}" $BIN/libfabric_sends_from_reused_block
else
  echo "SKIP libfabric: Linux before 6.8 cannot tell that a page is pinned"
fi
