#!/usr/bin/env bash
# Breaks the test VM in one way after another, and requires that `farheap doctor` names each and that the
# fix which it prints works. It changes the machine, so it runs only in the VM.
source tests/support/harness.sh
[[ -d /dev/job ]] || fail "run this through tools/vm-run"

chmod 755 "$SCRATCH"
mkdir "$SCRATCH/bin" && cp "$FARHEAP" "$SCRATCH/bin/"
as_nobody=(setpriv --reuid nobody --regid nogroup --init-groups)
user=()

# finds STATUS PATTERN [FLAG]...: the output is left in $report.
finds() {
  local status=0
  report=$("${user[@]}" "$SCRATCH/bin/farheap" doctor "${@:3}") || status=$?
  [[ $status == "$1" ]] || fail "wanted status $1 and '$2', got $status: $report"
  grep -m 1 -E "$2" <<<"$report" || fail "no '$2' in: $report"
}

# apply_fix PATTERN [SED_SCRIPT]: runs the command under the last report's first line that matches.
apply_fix() {
  local command
  command=$(grep -m 1 -A 1 -E "$1" <<<"$report" | sed -n "s/^ *fix: //; T; s/sudo //g; ${2-}; p")
  [[ $command ]] || fail "no fix for '$1' in: $report"
  bash -c "$command"
}

PATH=$PATH:/usr/sbin
finds 0 '^ok +rdma-port: rxe0 port 1 \(RoCE in software\) is active'
if kernel_sees_pinning; then finds 0 '^ok +kernel'; else finds 0 '^warning +kernel: .*lacks UFFDIO_MOVE'; fi

echo "== An ordinary user"
user=("${as_nobody[@]}")
finds 1 '^error +userfaultfd: .*permission denied'
apply_fix '^error +userfaultfd'
finds 0 '^warning +fork: .*CAP_SYS_PTRACE'
chmod 600 /dev/fuse /dev/infiniband/rdma_cm
finds 0 '^warning +fuse: this user may not open'
apply_fix '^warning +fuse'
apply_fix '^warning +rdma-access: .*rdma_cm'
user=(prlimit --memlock=65536 "${as_nobody[@]}")
finds 0 '^warning +memlock: the limit is 64 KiB'
! grep -E '^warning +(fuse: this user|rdma-access: .*rdma_cm)' <<<"$report" || fail "a fix did not work"
user=()

echo "== Servers, with the packets crossing a link whose two ends can disagree"
ip link add va mtu 9000 type veth peer name vb mtu 9000
echo 1 | tee /proc/sys/net/ipv4/conf/all/{accept_local,arp_ignore} >/dev/null
printf '%s\n' 'address add 198.51.100.1/24 dev va' 'address add 198.51.100.2/24 dev vb' 'link set va up' \
  'link set vb up' | ip -batch -
rdma link add rxea type rxe netdev va
rdma link add rxeb type rxe netdev vb
start_memserver rdma://198.51.100.2:0 --capacity 16M --insecure
across=(--server "$MEMSERVER_URL" --source-address 198.51.100.1)
wait_until 60 "$FARHEAP" status --source-address 198.51.100.1 "$MEMSERVER_URL" # A new link loses its first packets.
finds 0 '^ok +server-pages: rdma://.*latency' "${across[@]}"
ip link set vb mtu 1500
finds 1 '^error +server-pages: .*MTU mismatch' "${across[@]}"
apply_fix '^warning +rdma-mtu: vb has an MTU of 1500, so a page takes 4 packets'
finds 0 '^ok +server-pages' "${across[@]}"
kill -KILL "$MEMSERVER_PID"
rdma link delete rxea
rdma link delete rxeb

echo "== The port"
ip address flush dev rdma0
finds 0 '^warning +rdma-address: rxe0 port 1 has no IP address'
apply_fix '^warning +rdma-address' 's|ADDRESS/PREFIX|192.0.2.1/24|'
ip link set rdma0 down
finds 0 '^warning +rdma-port: .*rdma0 is switched off'
apply_fix '^warning +rdma-port'
finds 0 '^ok +rdma-address: rxe0 port 1 has 192.0.2.1 on rdma0'
ip link set rdma0 carrier off
finds 0 '^warning +rdma-port: .*rdma0 has no carrier'
ip link set rdma0 carrier on

echo "== The stack"
# Otherwise the kernel may load the module again before the doctor has seen that it is missing.
echo >/proc/sys/kernel/modprobe
rmmod rdma_ucm
finds 0 '^warning +rdma-access: /dev/infiniband/rdma_cm is missing'
apply_fix '^warning +rdma-access'
rdma link delete rxe0
finds 1 '^error +server: .*RDMA device' --server rdma://192.0.2.1
apply_fix '^note +rdma: no RDMA device' 's/^[^:]*: //'
finds 0 '^ok +rdma-port: rxe0'
