#!/usr/bin/env bash
# The fabric suite, the fault schedule, and jobs that check every byte, pass over Soft-iWARP.
set -euo pipefail
[[ ${FARHEAP_TEST_VM-} ]] || exec tools/vm-run --device siw --cpus 1 --timeout 1000 -- "$0"

[[ $(</sys/class/infiniband/siw0/node_type) == *RNIC ]]
ulimit -l unlimited # siw holds even root to this limit.
tests/fabric/fabric_test
tests/store/fault_schedule_test
tests/support/over rdma 256M tests/compat/run --mib 16 --only clean_page_becomes_dirty fork_child_keeps_snapshot
