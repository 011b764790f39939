#!/usr/bin/env bash
# Runs the test program given. In the VM it first joins two Soft-RoCE devices by a cable, since one device
# sends itself no packets. The program cannot do that: a device is not removed while a process has it open.
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ ${FARHEAP_TEST_VM-} ]]; then
  ip link add cable1 mtu 9000 type veth peer name cable2 mtu 9000
  trap 'rdma link del rxecable1; rdma link del rxecable2; ip link del cable1' EXIT
  for end in 1 2; do
    for setting in accept_local arp_ignore; do echo 1 >"/proc/sys/net/ipv4/conf/cable$end/$setting"; done
    ip addr add "203.0.113.$end/24" dev "cable$end"
    ip link set "cable$end" up
    rdma link add "rxecable$end" type rxe netdev "cable$end"
  done
fi
"$@"
