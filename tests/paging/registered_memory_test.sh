#!/usr/bin/env bash
source tests/support/harness.sh
require_userfaultfd
[[ ${FARHEAP_TEST_RDMA_ADDRESS-} ]] || skip "FARHEAP_TEST_RDMA_ADDRESS names no device; the VM runs this test"
kernel_sees_pinning || skip "Linux before 6.8 cannot tell that a page is pinned"
"$FARHEAP" run --local 4M --stats "$SCRATCH/stats" -- "$(dirname "$DIST")/tests/paging/registered_memory" 16
require_paging "$SCRATCH/stats"
