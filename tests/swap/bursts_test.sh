#!/usr/bin/env bash
# bursts_test.sh KERNEL: programs start again and again, and each takes more memory than the guest has left. Signals
# interrupt them while they swap. Their donor keeps falling silent, so the daemon must reconnect with no memory free.
[[ ${FARHEAP_TEST_VM-} ]] || exec tools/vm-run --kernel "$1" --memory 900 --timeout 1500 -- "$0" "$@"
source tests/swap/guest.sh
require_programs stress-ng

start_donors 1 tcp 480M
start_swap --size 464M --redundancy none
ram=$(($(awk '/MemTotal/ { print $2 }' /proc/meminfo) / 1024 - 480))
tests/swap/pauser "$MEMSERVER_PID" &
pauser=$!
# The first pages that stress-ng writes are zeros, which the daemon does not store. So a slow guest gets longer rounds.
seconds=10
while ((seconds <= 30)) || swap_has '.pages_written < 50000 or .pages_fetched < 1000'; do
  stress-ng --vm 2 --vm-bytes $((ram * 3 / 2))M --vm-keep --vm-method incdec --verify --oomable --timeout $seconds \
    --temp-path "$SCRATCH" --quiet
  ((seconds += seconds / 3))
done
kill "$pauser"
wait "$pauser" || true
kill -CONT "$MEMSERVER_PID"
grep -q "keep room for the whole device again" "$SCRATCH/swap.log" || fail "the link never broke"
grep -qx 'oom_kill 0' /proc/vmstat || fail "the OOM killer ran"
swap_has '.pages_written >= 50000 and .pages_fetched >= 1000 and .loss == null' ||
  fail "too few pages went out and came back, or some were lost"
stop_swap
