#!/usr/bin/env bash
# A job that its cgroup kills by itself finishes there under --local auto. It makes cgroups, so it runs only
# in the VM.
source tests/support/harness.sh
[[ -d /dev/job ]] || fail "run this through tools/vm-run"

group=/sys/fs/cgroup/container
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir "$group"
echo 96M >"$group/memory.max"
contained() { (echo "$BASHPID" >"$group/cgroup.procs" && exec "$@"); }
kills() { awk '$1 == "oom_kill" { print $2 }' "$group/memory.events"; }

# 160 MiB, every byte checked. Half-way, a neighbour that cannot be paged takes 24 MiB of the same limit.
job='
import mmap, time
def content(i): return (i + 1).to_bytes(8, "little") * 8192
heap = mmap.mmap(-1, 160 << 20, flags=mmap.MAP_PRIVATE)
for i in range(2560): heap.write(content(i))
with open("/dev/shm/neighbour", "wb", buffering=0) as neighbour:
    for _ in range(24):
        neighbour.write(bytes(1 << 20))
        time.sleep(0.2)
assert all(heap[i << 16:(i + 1) << 16] == content(i) for i in range(2560))
'

# Python's files are read outside the group first. Inside, the kernel would drop and reread them for minutes,
# at the VM's speed, before it killed anything.
/usr/bin/python3 -c 'import mmap, time'
cat /usr/bin/python3 /lib/x86_64-linux-gnu/lib{c,m}.so.6 >/dev/null

status=0
contained /usr/bin/python3 -c "$job" || status=$?
[[ $status == 137 && $(kills) == 1 ]] || fail "by itself the job ended with status $status, not by the OOM killer"

start_memserver "shm://$SCRATCH/socket" --capacity 256M
run=("$FARHEAP" run "${RUN_FLAGS[@]}" --server "$MEMSERVER_URL")
contained "${run[@]}" --local auto --stats "$SCRATCH/auto.json" -- /usr/bin/python3 -c "$job" ||
  fail "under --local auto the job ended with status $?"
[[ $(kills) == 1 ]] || fail "the OOM killer struck under --local auto"
require_paging "$SCRATCH/auto.json"
peak=$(statistic "$SCRATCH/auto.json" peak_local_bytes) last=$(statistic "$SCRATCH/auto.json" budget_bytes)
echo "under a limit of 96 MiB, local memory peaked at $((peak >> 20)) MiB and the budget ended at $((last >> 20)) MiB"
((peak > 40 << 20)) || fail "the job left most of its limit unused"

contained "${run[@]}" --local 50% --stats "$SCRATCH/half.json" -- /usr/bin/python3 -c 'bytearray(16 << 20)'
(($(statistic "$SCRATCH/half.json" budget_bytes) == 48 << 20)) || fail "50% is not half of the cgroup's limit"
