#!/bin/bash
# What docs/guide/fleet.md has an operator do. Started by first_day.sh, once a donor and the host service run.
set -euo pipefail
fail() { echo "FAIL: $*"; farheap status; journalctl -n 30 -u farheap-attach; exit 1; }
await() {
  for _ in {1..180}; do "$@" && return; sleep 1; done
  fail "this never held: $*"
}

# It fills 96 MiB and forks two workers. On SIGUSR1 each process checks its heap, and leaves a file if all is well.
cat >/prefork <<'PERL'
#!/usr/bin/perl
my @heap; push @heap, pack("N", $_) x 16384 for 1..1536;
$SIG{USR1} = sub { $heap[$_ - 1] eq pack("N", $_) x 16384 or die for 1..1536; open my $file, ">", "/var/tmp/well.$$" };
fork or last for 1..2;
open my $file, ">", "/var/tmp/ready"; sleep while 1;
PERL
chmod 755 /prefork
printf '[Service]\nUser=cache\nExecStart=/prefork\n' >/etc/systemd/system/prefork.service
systemctl daemon-reload
mkdir -p /bundle/root
cp /container.json /bundle/config.json
mount --bind / /bundle/root
start_container() { crun --cgroup-manager cgroupfs run --bundle /bundle --detach box </dev/null &>/var/tmp/box.log; }

used() { cat "/sys/fs/cgroup/$1/memory.current"; }
is_below() { (($(used "$1") < $2)); }
saved() { farheap status --json "$(head -n 1 "/sys/fs/cgroup/$1/cgroup.procs")" | grep -oP '"saved_bytes":\K\d+'; }
pager() { farheap status --json "$(head -n 1 "/sys/fs/cgroup/$1/cgroup.procs")" | grep -oP '"pager_bytes":\K\d+'; }
agrees() { local off=$(($2 - $(used "$1") - $(pager "$1") - $(saved "$1"))) && ((${off#-} < 8 << 20)); }
all_are_well() { (($(find /var/tmp -name 'well.*' | wc -l) == 3)); }
# is_paged CGROUP NATIVE_BYTES
is_paged() {
  await is_below "$1" $(($2 - (70 << 20)))
  await agrees "$@"
  echo "$1 went from $(($2 >> 20)) to $(($(used "$1") >> 20)) MiB; the job saves $(($(saved "$1") >> 20))," \
    "after its pager's $(($(pager "$1") >> 20))"
  # shellcheck disable=SC2046  # One word for each process.
  kill -USR1 $(<"/sys/fs/cgroup/$1/cgroup.procs")
  await all_are_well
  rm /var/tmp/well.*
}
# start COMMAND...: waits for the service that it starts.
start() { rm -f /var/tmp/ready && "$@" && await test -e /var/tmp/ready; }

flags="--local 16M --server tcp://127.0.0.1 --key-file /etc/farheap/client.key"
start systemctl start prefork
native=$(used system.slice/prefork.service)
echo "unit = prefork $flags" >>/etc/farheap/host.conf
systemctl restart farheap-host
is_paged system.slice/prefork.service "$native"
start systemctl restart prefork
is_paged system.slice/prefork.service "$native"
systemctl stop prefork
echo "PASS one line of settings pages a unit, and again after its restart"

start start_container
native=$(used boxes/box)
printf 'cgroup = /boxes/* %s\nmetrics = 127.0.0.1:9472\n' "$flags" >>/etc/farheap/host.conf
systemctl restart farheap-host
is_paged boxes/box "$native"
crun delete --force box
start start_container
is_paged boxes/box "$native"
echo "PASS one line pages a container that has a seccomp filter and no network, and again after its restart"

FARHEAP_HOST=/none unshare --net farheap run --local 8M -- sleep 600 &
scrape() { exec 3<>/dev/tcp/127.0.0.1/9472 && printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3 && cat <&3; }
has_metric() { [[ $(scrape) == *$1* ]]; }
await has_metric 'cgroup="/boxes/box"'
await has_metric 'program="sleep"'
echo "PASS the confined service has the metrics of containers"
kill $!
crun delete --force box
umount /bundle/root
