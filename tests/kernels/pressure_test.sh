#!/usr/bin/env bash
# pressure_test.sh SECONDS: a job checks its bytes while the kernel migrates, compacts, merges and swaps, and
# makes huge pages wherever it can.
source tests/kernels/guest.sh

modprobe zram
echo 256M >/sys/block/zram0/disksize
mkswap /dev/zram0 >/dev/null
swapon /dev/zram0
start_ksm
huge=/sys/kernel/mm/transparent_hugepage
before=$(grep -oP '\[\K\w+' $huge/enabled)
echo always >$huge/enabled
echo 100 >$huge/khugepaged/scan_sleep_millisecs
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
group=/sys/fs/cgroup/pressure
mkdir $group

migrated=$(vmstat pgmigrate_success) swapped=$(vmstat pswpout)
while sleep 1; do
  echo 1 >/proc/sys/vm/compact_memory
  echo 16M 2>/dev/null >$group/memory.reclaim || true
done &
# shellcheck disable=SC2016
check pressure pages '' $BIN/migrating sh -c 'echo $$ >"$0" && exec "$@"' $group/cgroup.procs \
  "${RUN[@]}" $BIN/mixed_work 24 "$1" 6
kill $!
(($(vmstat pgmigrate_success) > migrated && $(vmstat pswpout) > swapped)) || fail "the kernel left the pages alone"

stop_ksm
echo "$before" >$huge/enabled
swapoff /dev/zram0
