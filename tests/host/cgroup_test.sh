#!/usr/bin/env bash
# Jobs under a memory limit, with the host service and without it. It makes cgroups, so it runs in the VM.
[[ ${FARHEAP_TEST_VM-} ]] || exec tools/vm-run --kernel 6.12 --timeout 1100 -- "$0"
source tests/support/harness.sh

echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/{small,pair}
echo 80M >/sys/fs/cgroup/small/memory.max
echo 128M >/sys/fs/cgroup/pair/memory.max
inside() { echo "$BASHPID" >"/sys/fs/cgroup/$1/cgroup.procs" && exec "${@:2}"; }

# The checkout may be closed to other users.
chmod 755 "$SCRATCH"
cp -rL "${FARHEAP%/bin/*}" "$SCRATCH/dist"
cp tests/host/hot_set "$SCRATCH/"
farheap=$SCRATCH/dist/bin/farheap
export FARHEAP_HOST=$SCRATCH/host
start_memserver "shm://$SCRATCH/socket" --capacity 320M --insecure
run=(setpriv --reuid 65534 --regid 65534 --clear-groups "$farheap" run --server "$MEMSERVER_URL")
# Files that are first read inside a group count against it, and reading them again takes minutes here.
cat /usr/bin/perl /lib/x86_64-linux-gnu/lib{c,m,crypt}.so.? >/dev/null
"$farheap" run --local 8M --server "$MEMSERVER_URL" -- true

# shellcheck disable=SC2016  # It is Perl.
script='
  my @heap; push @heap, pack("N", $_) x 16384 for 1..1920;
  my $said = `echo hello` // "$!\n";
  $heap[$_ - 1] eq pack("N", $_) x 16384 or die "wrong bytes" for 1..1920;
  print $said'
chmod 666 /dev/userfaultfd
said=$(inside small "${run[@]}" --local 32M -- perl -e "$script" 2>"$SCRATCH/log") || fail "Perl ended with status $?"
[[ $said == "Cannot allocate memory" ]] || fail "without the service the fork gave: $said"
grep -q "whole heap must fit" "$SCRATCH/log" || fail "there was no warning"
echo "PASS without the service, a fork that cannot fit fails with ENOMEM"

chmod 600 /dev/userfaultfd
"$farheap" host --socket "$FARHEAP_HOST" --group nogroup >"$SCRATCH/service" &
await() {
  for _ in {1..1500}; do
    grep -qs "$2" "$1" && return
    sleep 0.2
  done
  fail "$1 never said $2"
}
await "$SCRATCH/service" listening
said=$(inside small "${run[@]}" --local 32M -- perl -e "$script") || fail "Perl ended with status $?"
[[ $said == hello ]] || fail "with the service the fork gave: $said"
echo "PASS with it, an ordinary user's Perl of 120 MiB runs a command under a limit of 80"

mkfifo "$SCRATCH"/{idle,busy}.in
exec 3<>"$SCRATCH/idle.in" 4<>"$SCRATCH/busy.in"
inside pair "${run[@]}" --local auto -- "$SCRATCH/hot_set" 100 <&3 >"$SCRATCH/idle" &
idle=$!
await "$SCRATCH/idle" ready
inside pair "${run[@]}" --local auto -- "$SCRATCH/hot_set" 100 <&4 >"$SCRATCH/busy" &
busy=$!
await "$SCRATCH/busy" ready
echo 64 >&4
figure() { "$farheap" status --json "$1" | jq ".$2"; }
for _ in {1..24}; do
  before=$(figure "$busy" stall_ns)
  sleep 5
  stalled_ms=$((($(figure "$busy" stall_ns) - before) / 1000000))
  ((stalled_ms >= 100)) || break
done
echo "the busy job stalled for $stalled_ms ms in 5 s, with $(($(figure "$busy" local_bytes) >> 20)) MiB local"
((stalled_ms < 100)) || fail "the busy job is still stalled"
(($(figure "$busy" pages_fetched) > 0 && $(figure "$idle" pages_written) > 0)) || fail "the jobs never paged"
! grep -q 'oom_kill [1-9]' /sys/fs/cgroup/{small,pair}/memory.events || fail "the OOM killer struck"
echo "PASS the busy job of a cgroup gets the idle one's memory"
kill "$idle" "$busy"
