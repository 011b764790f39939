#!/bin/bash
# What docs/guide/swap.md has an operator do. Started by first_day.sh, after fleet_day.sh has made its service.
set -euo pipefail
fail() { echo "FAIL: $*"; farheap status; journalctl -n 30 -u farheap-swap; exit 1; }
await() {
  for _ in {1..180}; do "$@" && return; sleep 1; done
  fail "this never held: $*"
}
is_swapped() { (($(</sys/fs/cgroup/system.slice/prefork.service/memory.swap.current) > 40 << 20)); }
all_are_well() { (($(find /var/tmp -name 'well.*' | wc -l) == 3)); }

sed -i '/^unit\|^cgroup/d' /etc/farheap/host.conf
systemctl restart farheap-host
sed -i -e 's/^SIZE=.*/SIZE=96M/' -e 's/^REDUNDANCY=.*/REDUNDANCY=none/' -e 's|^SERVERS=.*|SERVERS=tcp://127.0.0.1|' \
  /etc/default/farheap-swap
systemctl enable --now farheap-swap || fail "the unit did not start"
grep -q /dev/nbd /proc/swaps || fail "the unit started before its device was on"
rm /var/tmp/ready
systemctl start prefork
await test -e /var/tmp/ready
systemctl set-property prefork MemoryHigh=48M
await is_swapped
systemctl stop farheap-swap
[[ $(systemctl show --value -p Result farheap-swap) == success ]] || fail "the unit did not stop cleanly"
! grep -q /dev/nbd /proc/swaps || fail "the device is still on"
systemctl set-property prefork MemoryHigh=infinity
systemctl kill --signal USR1 prefork
await all_are_well
systemctl stop prefork
echo "PASS the swap unit takes a service's memory under MemoryHigh=, and gives it back when it stops"
