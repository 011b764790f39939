#!/usr/bin/env bash
# The facilities that the preload refuses, reached by inline assembly and by static programs.
source tests/kernels/guest.sh
kernel_sees_pinning || skip "before Linux 6.8 the user promises that the program makes no such call"
modprobe -aq tls gcm ghash-generic ctr aesni-intel fuse || true

for kind in preloaded static; do
  program=$BIN/unseen_facilities
  [[ $kind == preloaded ]] || program=$BIN/static/unseen_facilities
  check "${kind}_kernel_tls" pages '' "${RUN[@]}" $program tls
  check "${kind}_soft_dirty" pages 'no longer evicts.*soft-dirty' "${RUN[@]}" $program soft_dirty
  check "${kind}_fuse_server" pages 'no longer evicts.*FUSE' "${RUN[@]}" $program fuse
  # /dev/job is on 9p, which like NFS is not known to pin.
  check "${kind}_direct_io" pages 'no longer evicts.*does not pin' "${RUN[@]}" $program direct /dev/job/direct
done
check file_only_in_a_ring pages 'does not evict for now.*io_uring' "${RUN[@]}" $BIN/unseen_facilities ring /dev/job/direct
check incremental_collector pages 'no longer evicts.*soft-dirty' "${RUN[@]}" $BIN/static/incremental_collector

start_ksm
check merging_by_raw_call pages '' "${RUN[@]}" $BIN/merged_pages_keep_writes 16 raw
stop_ksm
