#!/usr/bin/env bash
# The kernel swaps to the device.
source tests/swap/guest.sh

group=/sys/fs/cgroup/swapped
mkdir $group
mkfifo "$SCRATCH/input"
exec {input}<>"$SCRATCH/input"
start_program() {
  echo 12M >$group/memory.max
  in_cgroup swapped tests/fleet/prefork 32 0 <&"$input" >"$SCRATCH/output" &
  program=$!
  wait_until 300 grep -qs ready "$SCRATCH/output"
}
answered() { (($(grep -c ok "$SCRATCH/output") == $1)); }

start_donors 1 rdma 128M
start_swap --size 64M --redundancy none --priority 7
[[ $(awk '/nbd/ { print $5 }' /proc/swaps) == 7 && $(<"/proc/$SWAP_PID/oom_score_adj") == -1000 ]] ||
  fail "the priority is wrong, or the OOM killer may take the daemon"
scheduler=none
dpkg --compare-versions "$(uname -r)" lt 6.14 || scheduler=mq-deadline
grep -qF "[$scheduler]" "/sys/block/$(awk -F '[/ ]' '/nbd/ { print $3 }' /proc/swaps)/queue/scheduler" ||
  fail "the device's I/O scheduler is not $scheduler"
start_program
seq 200000 | "$FARHEAP" run --local 4M --server "$MEMSERVER_URL" --stats "$SCRATCH/stats" "${RUN_FLAGS[@]}" -- \
  sort -S 1G -nr | tail -n 1 | grep -qx 1 || fail "a job beside the device went wrong"
require_paging "$SCRATCH/stats"
echo >&"$input"
wait_until 300 answered 1
swap_has '.pages_written > 4000 and .pages_fetched > 4000' || fail "too few pages went out and came back"
echo "PASS a program swaps, and a job pages beside it"

kill "$SWAP_PID"
wait_until 60 grep -q "goes on serving.*$group" "$SCRATCH/swap.log"
swap_is_on || fail "the device went off although its pages did not fit"
echo max >$group/memory.max
wait "$SWAP_PID" || fail "the daemon exited with status $?"
swap_is_off || fail "the device is still on"
echo >&"$input"
wait_until 300 answered 2
kill "$program"
wait "$program" || true
rm "$SCRATCH/output"
echo "PASS SIGTERM waits until the pages fit, and brings them home"

start_swap --size 64M --redundancy none
swapoff "$(awk '/nbd/ { print $1 }' /proc/swaps)"
wait "$SWAP_PID" || fail "the daemon exited with status $?"
echo "PASS swapoff ends the daemon"

stop_memserver "$MEMSERVER_PID"
start_donors 1 tcp 128M
start_swap --size 96M --redundancy none
device=$(awk '/nbd/ { print $1 }' /proc/swaps)
kill -STOP "$MEMSERVER_PID"
mkdir $group-high && echo 8M >$group-high/memory.high
in_cgroup swapped-high tests/fleet/prefork 64 0 <&"$input" >/dev/null &
writer=$!
writes_wait() { (($(awk '{ print $2 }' "/sys/block/${device##*/}/inflight") >= 8)); }
wait_until 120 writes_wait
sleep 5
dd if="$device" of=/dev/null bs=4k skip=24500 count=1 iflag=direct status=none &
reader=$!
wait_until 60 test ! -e /proc/$reader
wait "$reader"
writes_wait || fail "the writes did not wait for their server"
kill -CONT "$MEMSERVER_PID"
kill -KILL "$writer"
wait "$writer" || true
echo "PASS a read passes the writes that wait for a server"

# Neither the donor nor the helper may end up on the device.
for pid in "$(pgrep -P "$SWAP_PID" farheap-swapon)" "$MEMSERVER_PID"; do
  grep -A 30 -F '[stack]' "/proc/$pid/smaps" | grep -m 1 VmFlags | grep -qw lo || fail "process $pid may be swapped"
done
start_program
echo max >$group/memory.max
kill -KILL "$SWAP_PID"
echo >&"$input"
status=0
wait "$program" || status=$?
((status == 128 + 7)) || fail "the program ended with status $status, and not by SIGBUS"
wait_until 120 swap_is_off
rmdir $group $group-high
echo "PASS after a crash of the daemon, a lost page is SIGBUS and the device goes off"

# Sets device and reader. A stopped donor holds a read open only over TCP.
start_without_helper_and_read() {
  start_swap --size 16M --redundancy none
  device=$(awk '/nbd/ { print $1 }' /proc/swaps)
  kill -KILL "$(pgrep -P "$SWAP_PID" farheap-swapon)"
  wait_until 60 grep -q "run 'swapoff" "$SCRATCH/swap.log"
  kill -STOP "$MEMSERVER_PID"
  dd if="$device" of=/dev/null bs=4k count=1 iflag=direct status=none 2>/dev/null &
  reader=$!
  wait_until 60 reads_wait
}
reads_wait() { (($(awk '{ print $1 }' "/sys/block/${device##*/}/inflight") >= 1)); }

start_donors 1 tcp 128M
start_without_helper_and_read
swapoff "$device"
wait "$SWAP_PID" || fail "the daemon exited with status $?"
wait_until 60 test ! -e /proc/$reader
wait_until 60 test ! -e "/sys/block/${device##*/}/pid"
kill -CONT "$MEMSERVER_PID"
echo "PASS without its helper, the daemon frees the device itself, and an open read ends"

# replace_tool PATH SCRIPT: until PATH is unmounted, it runs SCRIPT, in which `real` runs the program that was there.
replace_tool() {
  local directory
  directory=$(mktemp -d -p "$SCRATCH")
  cp "$1" "$directory/real"
  printf '#!/bin/sh\nPATH=%s:%s\n%s\n' "$directory" "$PATH" "$2" | install /dev/stdin "$directory/tool"
  mount --bind "$directory/tool" "$1"
}
devices_are_free() { ! compgen -G '/sys/block/nbd*/pid' >/dev/null; }

replace_tool /sbin/swapon "real \"\$@\"; kill -KILL \$\$"
start_swap --size 16M --redundancy none
umount --lazy /sbin/swapon
stop_swap
echo "PASS a swapon that is killed after it has worked counts as done"

replace_tool /sbin/mkswap "kill -KILL \$PPID"
if "$FARHEAP" swap --foreground --server "$MEMSERVER_URL" --size 16M --redundancy none; then fail "it reported success"; fi
umount --lazy /sbin/mkswap
wait_until 60 devices_are_free
replace_tool /sbin/swapon "kill -KILL \$PPID; sleep 2; real \"\$@\""
start_swap --size 16M --redundancy none
wait_until 60 grep -q "run 'swapoff" "$SCRATCH/swap.log"
umount --lazy /sbin/swapon
device=$(awk '/nbd/ { print $1 }' /proc/swaps)
echo "PASS if the helper is killed early, the daemon frees a device that is off and serves one that is on"

# replace_daemon PID...: while those processes are stopped, the device is freed and a new daemon takes it.
replace_daemon() {
  local old=$SWAP_PID driver
  kill -STOP "$@"
  swapoff "$device"
  driver=$(genl ctrl get name nbd | awk '$1 == "ID:" { print $2 }')
  # NBD_CMD_DISCONNECT by netlink, since no ioctl frees the device.
  perl -e 'socket(my $netlink, 16, 3, 16) or die $!;
    send($netlink, pack("LSSLL CCS SSL", 28, hex $ARGV[0], 1, 0, 0, 2, 1, 0, 8, 1, $ARGV[1]), 0) or die $!' \
    "$driver" "${device#/dev/nbd}"
  wait_until 60 devices_are_free
  start_swap --size 16M --redundancy none
  kill -CONT "$@"
  wait_until 60 test ! -e "/proc/$old"
  wait "$old" || fail "the old daemon exited with status $?"
  grep -q "^$device " /proc/swaps || fail "the new daemon's device is off"
  dd if="$device" of=/dev/null bs=4k count=1 iflag=direct status=none || fail "the new daemon's device is disconnected"
}
replace_daemon "$SWAP_PID"
replace_daemon "$SWAP_PID" "$(pgrep -P "$SWAP_PID" farheap-swapon)"
stop_swap
echo "PASS a daemon and its helper leave a device alone that has a new owner"

# With partitions, swapoff first reads the partition table of a disconnected device, and waits for the donor too.
wait_until 60 modprobe -r nbd
modprobe nbd max_part=0
start_without_helper_and_read
perl -e 'ioctl(STDIN, 0xab08, 0) or die $!' <"$device" # NBD_DISCONNECT
swap_has .device || fail "the daemon ended while its device was on"
swapoff "$device"
if wait "$SWAP_PID"; then fail "the daemon reported success"; fi
wait_until 60 grep -q "somebody has disconnected" "$SCRATCH/swap.log"
kill -CONT "$MEMSERVER_PID"
wait_until 60 test ! -e /proc/$reader
# The tests that follow in this boot get the usual driver.
wait_until 60 modprobe -r nbd
echo "PASS a disconnect is reported, even while the daemon is stopping and a read is open"
