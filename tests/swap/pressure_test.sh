#!/usr/bin/env bash
# pressure_test.sh rdma|tcp [SECONDS]: the whole guest is short of memory for ten minutes. The guest has no outside
# network, so the donor is in it, and the guest's RAM is what the donor leaves.
[[ ${FARHEAP_TEST_VM-} ]] || exec tools/vm-run --kernel 6.12 --memory 900 --timeout 1500 -- "$0" "$@"
source tests/swap/guest.sh
require_programs stress-ng

start_donors 1 "$1" 480M
start_swap --size 464M --redundancy none
ram=$(($(awk '/MemTotal/ { print $2 }' /proc/meminfo) / 1024 - 480))
# With --oomable, a worker that is killed is not replaced.
stress-ng --vm 2 --vm-bytes $((ram * 3 / 2))M --vm-keep --vm-method incdec --verify --oomable --timeout "${2:-600}" \
  --temp-path "$SCRATCH" --metrics-brief
grep -qx 'oom_kill 0' /proc/vmstat || fail "the OOM killer ran"
"$FARHEAP" status "$SWAP_PID"
swap_has '.pages_fetched > 100000 and .loss == null' || fail "too few pages came back, or some were lost"
stop_swap
