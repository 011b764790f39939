#!/bin/bash
# The fault schedule over Soft-RoCE in the test VM, on a link that is also cut, delayed and made lossy.
set -euo pipefail

if [[ ${1-} != --in-guest ]]; then
  exec tools/vm-run --kernel 6.12 --timeout 840 -- "$0" --in-guest
fi

# Soft-RoCE does not cross network namespaces, so both ends of the link share one.
ip link add client mtu 9000 type veth peer name donors mtu 9000
sysctl -qw net.ipv4.conf.all.accept_local=1 net.ipv4.conf.all.arp_ignore=1
ip address add 198.51.100.1/24 dev client
ip address add 198.51.100.2/24 dev donors
for device in client donors; do
  ip link set "$device" up
  rdma link add "rxe_$device" type rxe netdev "$device"
done

schedule=tests/store/fault_schedule_test
[[ -x $schedule ]] || schedule=bazel-bin/$schedule
FARHEAP_TEST_VM=1 FARHEAP_TEST_LINK=donors FARHEAP_TEST_SOURCE_ADDRESS=198.51.100.1 \
  FARHEAP_TEST_RDMA_ADDRESS=198.51.100.2 exec "$schedule"
