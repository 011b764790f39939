#!/usr/bin/env bash
# Defaults that depend on the machine's settings. It changes those, so it runs only in the test VM.
source tests/support/harness.sh
[[ ${FARHEAP_TEST_VM-} ]] || skip "it changes the machine's settings, so it runs only in the test VM"

# The checkout may be closed to other users.
chmod 755 "$SCRATCH"
cp -rL "$DIST" "$SCRATCH/dist"
cp tests/attach/hold{,_static} "$SCRATCH/"
cd "$SCRATCH"
mkfifo input
exec 3<>input

figure() { "$FARHEAP" status --json "$1" 2>/dev/null | jq ".$2"; }
has_paged_out() { (($(figure "$1" pages_written || echo 0) > 2048)); }
check_heap() {
  echo >&3
  wait_until 120 grep -q ok output
  (($(figure "$1" pages_fetched) > 0)) || fail "nothing came back"
  kill "$1"
}

./hold 16 <&3 >output &
process=$!
wait_until 60 grep -q ready output
mkdir /sys/fs/cgroup/session
(echo "$BASHPID" >/sys/fs/cgroup/session/cgroup.procs && exec "$FARHEAP" attach "$process" --local 4M)
wait_until 120 has_paged_out "$process"
echo 1 >/sys/fs/cgroup/session/cgroup.kill
check_heap "$process"
echo "PASS an attached process outlives the cgroup from which it was attached"

export FARHEAP_HOST=$SCRATCH/host
"$FARHEAP" host --socket "$FARHEAP_HOST" --group nogroup >service &
wait_until 60 grep -q listening service
user=(setpriv --reuid 65534 --regid 65534 --clear-groups dist/bin/farheap)
scope=/proc/sys/kernel/yama/ptrace_scope
before=$(<$scope)
trap 'echo "$before" >$scope; clean_up' EXIT
echo 1 >$scope
[[ $("${user[@]}" doctor || true) == *ptrace_scope* ]] || fail "doctor does not name Yama"
"${user[@]}" run --local 4M -- ./hold_static 16 <&3 >output &
process=$!
wait_until 120 has_paged_out "$process"
check_heap "$process"
echo 2 >$scope
[[ $("${user[@]}" run --local 4M -- ./hold_static 16 2>&1 || true) == *Yama* ]] || fail "run does not name Yama"
echo "PASS under Yama, an ordinary user's static command is paged or refused"
