#!/usr/bin/env bash
# failover_test.sh rxe|siw: a server has an RDMA and a TCP address, and the RDMA path goes silent. The job goes
# on over TCP, and `farheap status` gives up on the silent address.
[[ ${FARHEAP_TEST_VM-} ]] || exec tools/vm-run --device "$1" --cpus 1 -- "$0" "$1"
source tests/support/harness.sh
ulimit -l unlimited # siw holds even root to this limit.

# Soft-RoCE does not cross network namespaces, so both ends of the link share one.
ip link add near mtu 9000 type veth peer name far mtu 9000
# The link cannot go while a process has its RDMA device open.
trap 'clean_up; ip link delete near' EXIT
sysctl -qw net.ipv4.conf.{near,far}.{accept_local,arp_ignore}=1
ip address add 203.0.113.1/24 dev near
ip address add 203.0.113.2/24 dev far
for device in near far; do
  ip link set "$device" up
  rdma link add "$1_$device" type "$1" netdev "$device"
done
rdma=rdma://203.0.113.2:7481 tcp=tcp://127.0.0.1:7482
start_memserver $rdma --listen $tcp --capacity 32M --insecure

mkfifo "$SCRATCH/input"
exec 3<>"$SCRATCH/input"
"$FARHEAP" run --local 4M --server $rdma,$tcp --source-address 203.0.113.1 "${RUN_FLAGS[@]}" -- tests/attach/hold 16 \
  <&3 >"$SCRATCH/output" &
job=$!
wait_until 120 grep -q ready "$SCRATCH/output"
report() { "$FARHEAP" status --json "$job" | jq -r "$1"; }
uses() { [[ $(report '.servers[] | select(.state == "up") | .url') == "$1" ]]; }
wait_until 60 uses $rdma

if [[ $1 == rxe ]]; then
  tc qdisc add dev near root netem loss 100%
else
  # siw's TCP connections between two local addresses go through lo.
  trap 'tc qdisc del dev lo root; clean_up; ip link delete near' EXIT
  tc qdisc add dev lo root handle 1: prio
  tc qdisc add dev lo parent 1:3 netem loss 100%
  for end in sport dport; do tc filter add dev lo parent 1: protocol ip u32 match ip $end 7481 0xffff flowid 1:3; done
fi
echo >&3
wait_until 100 grep -q ok "$SCRATCH/output"
uses $tcp || fail "the job does not use TCP"
(($(report .pages_fetched) > 2048)) || fail "too little came back"

status=0
timeout 60 "$FARHEAP" status --source-address 203.0.113.1 $rdma || status=$?
((status == 1)) || fail "status ended with $status"
