#!/usr/bin/env bash
# Jobs that are cgroups. It makes cgroups, so it runs in the VM.
[[ ${FARHEAP_TEST_VM-} ]] || exec tools/vm-run --kernel 6.12 --timeout 1100 -- "$0"
source tests/support/harness.sh

echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p /sys/fs/cgroup/{pod/{first,second},other}
start_memserver tcp://127.0.0.1:0 --capacity 320M
export FARHEAP_HOST=$SCRATCH/host
await() {
  for _ in {1..240}; do "$@" && return; sleep 0.5; done
  fail "this never held: $*"
}
# serve NAME CGROUP: starts a service of 48 MiB with two workers, and sets $service.
serve() {
  mkfifo "$SCRATCH/$1.in"
  (echo "$BASHPID" >"/sys/fs/cgroup/$2/cgroup.procs" && exec tests/fleet/prefork 48 2 <>"$SCRATCH/$1.in" >"$SCRATCH/$1") &
  service=$!
  await grep -qs ready "$SCRATCH/$1"
}
verify() { echo write >"$SCRATCH/$1.in" && await grep -q ok "$SCRATCH/$1"; }
anonymous_below() { (($(sed -n 's/^anon //p' "/sys/fs/cgroup/$1/memory.stat") < $2 << 20)); }
has() { [[ $("$FARHEAP" status --json | jq -c "$1") == "$2" ]]; }

serve first pod/first
first=$service
serve other other
"$FARHEAP" attach --cgroup /pod --local 12M --server "$MEMSERVER_URL"
await anonymous_below pod 16
! "$FARHEAP" attach --cgroup /sys/fs/cgroup/pod/first --local 12M 2>"$SCRATCH/log" || fail "two jobs have one cgroup"
grep -q already "$SCRATCH/log" || fail "the refusal was: $(<"$SCRATCH/log")"
serve second pod/second
await has 'map([.cgroup, .scope, (.pids | length)])' '[["/pod","cgroup",6]]'
verify first
await anonymous_below pod 20
! anonymous_below other 48 || fail "another cgroup was paged"
echo "PASS a job has the processes of a cgroup, now and later"

echo 1 >/sys/fs/cgroup/pod/first/cgroup.kill
wait "$first" || true
await has 'map(.pid)' "[$service]"
verify second
has 'map(.pages_fetched > 0)' '[true]' || fail "no page came back"
echo 1 >/sys/fs/cgroup/pod/cgroup.kill
await has length 0
echo "PASS it outlives its first process, and ends with its last"

rule="--local 12M --server $MEMSERVER_URL"
start_host() {
  "$FARHEAP" host --socket "$FARHEAP_HOST" --cgroup "/oth* --program redis $rule" --cgroup "/pod/* --program prefork $rule" &
  host=$!
}
start_host
serve third pod/first
await anonymous_below pod 16
has 'map(.cgroup)' '["/pod/first"]' || fail "the wrong groups are paged"
"$FARHEAP" detach "$service"
kill "$host"
wait "$host"
start_host
sleep 6
has length 0 || fail "a job that was detached is paged again"
echo 1 >/sys/fs/cgroup/pod/cgroup.kill
# This outlives the pager, as a small master process would.
(echo "$BASHPID" >/sys/fs/cgroup/pod/second/cgroup.procs && exec sleep 1000) &
serve doomed pod/second
await anonymous_below pod 16
kill -KILL "$("$FARHEAP" status --json | jq '.[0].pager_pid')"
wait "$service" || true
serve fourth pod/second
await anonymous_below pod 16
kill "$host"
wait "$host"
verify fourth
echo "PASS the host service pages a cgroup at each start and after its pager has died, and its jobs outlive it"
echo 1 | tee /sys/fs/cgroup/{pod,other}/cgroup.kill >/dev/null
