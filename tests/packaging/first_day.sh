#!/bin/bash
# What docs/guide/two-hosts.md and pools.md have an operator do, on a clean Debian with Soft-RoCE. Started by boot_root.sh.
set -euo pipefail
fail() { echo "FAIL: $*"; journalctl -n 30 -u memserver; exit 1; }
as_alice() { su - alice -c "$*"; }
server=rdma://192.0.2.1

dpkg -i /farheap.deb
adduser --quiet --disabled-password --comment '' alice
status=0
as_alice farheap run --local 8M -- true || status=$?
((status == 125)) || fail "a user outside the group got status $status"
echo "PASS a user outside the group is told what to do"

# This is rdma-core's udev rule, which the package only recommends.
chmod 666 /dev/infiniband/*
sed -i -e "s|^LISTEN=.*|LISTEN=$server|" -e 's/^CAPACITY=.*/CAPACITY=128M/' /etc/default/memserver
systemctl enable --now memserver
farheap status --key-file /etc/farheap/memserver.key $server || fail "the service started before it was ready"
systemctl is-active memserver || fail "the service is not running"
echo "PASS the confined service listens on $server"

adduser --quiet alice farheap
install -m 600 -o alice /etc/farheap/memserver.key ~alice/farheap.key
as_alice farheap doctor --server $server --key-file farheap.key || fail "doctor found something that blocks use"
head -c 12M /dev/urandom | base64 -w 30000 >~alice/lines
far=$(as_alice farheap run --local 8M --server $server --key-file farheap.key --stats stats.json \
  -- sort -S 64M lines | cksum)
[[ $far == "$(as_alice sort lines | cksum)" ]] || fail "sort gave another result"
for _ in {1..30}; do [[ -e ~alice/stats.json ]] || sleep 1; done
grep -oE '"pages_fetched": *[1-9][0-9]*' ~alice/stats.json || fail "the job never paged"
echo "PASS an ordinary user's job pages over RDMA"

systemctl stop memserver
[[ $(systemctl show --value -p Result memserver) == success ]] || fail "the service did not stop cleanly"
dpkg --purge farheap

ln -s farheap.deb /farheap_any.deb
# shellcheck disable=SC2016  # The backticks are Markdown's.
(cd / && sed -n '/^   ```sh/,/^   ```$/{/```/d;s/^   //p}' pools.md | bash -e) || fail "a step of the pools guide failed"
systemctl is-active farheap-host cache@a cache@b || fail "the guide's services are not running"
shared() { [[ $(farheap status --json | grep -oE '"pages_written":[1-9]' | wc -l) == 2 ]]; }
for _ in {1..120}; do shared || sleep 1; done
shared || fail "the services do not both page: $(farheap status)"
farheap status | grep -E '^work +64 MiB .* 2$' || fail "status does not show the pool"
as_alice farheap doctor | grep "fetches nothing" || fail "the confined service does not lend fork events"
echo "PASS the pools guide leads to two services that share a pool"
systemctl stop cache@a cache@b
/fleet_day.sh
/swap_day.sh
rm /etc/farheap/client.key
dpkg --purge farheap
[[ ! -e /etc/farheap && ! -e /etc/default/memserver && ! -e /usr/bin/farheap ]] || fail "purging left files"
echo "PASS purging leaves nothing behind"
