#!/usr/bin/env bash
# postgres_test.sh KERNEL: PostgreSQL under pgbench, with half of its buffers in RAM, while one donor is killed
# and another is drained.
programs=$(printf '%s\n' /usr/lib/postgresql/*/bin | tail -n 1)
owner=()
((EUID != 0)) || owner=(setpriv --reuid=65534 --regid=65534 --clear-groups)
export PGUSER=postgres PGDATABASE=postgres PGHOST=/tmp

if [[ -z ${FARHEAP_TEST_VM-} ]]; then
  # Making the database would take the emulator many minutes.
  source tests/support/harness.sh
  require_programs "$programs/pgbench"
  chmod 777 "$SCRATCH"
  export PGDATA=$SCRATCH/data PGHOST=$SCRATCH
  (
    cd /
    "${owner[@]}" "$programs/initdb" --data-checksums --username=postgres --locale=C --no-sync
    "${owner[@]}" "$programs/pg_ctl" start -o "-h '' -k $PGHOST"
    "$programs/pgbench" -qi -s 7
    "$programs/psql" -c 'create extension pg_prewarm' -c 'create extension amcheck'
    "${owner[@]}" "$programs/pg_ctl" stop
  ) >/dev/null 2>&1
  tools/vm-run --kernel "$1" --timeout 2000 -- "$0"
  exit
fi

source tests/swap/guest.sh
chmod 755 "$SCRATCH"
cp -a "$PGDATA" "$SCRATCH/data"
chown -R 65534 "$SCRATCH/data"
export PGDATA=$SCRATCH/data
chmod 1777 /dev/shm
query() { "$programs/psql" -Atc "$1"; }

start_donors 4 rdma 224M
start_swap --size 192M --redundancy copies=2 --patience 5
# The kernel swaps no shared memory to make room for reading a file ahead, and may run the OOM killer instead.
# So the program's files are read here, outside its cgroup.
mapfile -t libraries < <(ldd "$programs/postgres" | grep -o '/[^ ]*')
cat "$programs/postgres" "${libraries[@]}" "$programs"/../lib/{pg_prewarm,amcheck}.so >/dev/null
mkdir /sys/fs/cgroup/database
echo 64M >/sys/fs/cgroup/database/memory.max
(cd / && in_cgroup database "${owner[@]}" "$programs/postgres" -h '' -k /tmp -c shared_buffers=128MB -c jit=off) &
database=$!
wait_until 300 "$programs/pg_isready" -q
query "select pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')"
swap_has '.used_bytes > 40e6' || fail "the buffers did not leave"

"$programs/pgbench" -n -c 4 -T 3000 >/dev/null &
load=$!
count_transactions() {
  transactions=$(query 'select count(*) from pgbench_history') ||
    fail "the database does not answer: $(dmesg | grep -A 100 -m 1 'invoked oom-killer')"
}
has_made() {
  count_transactions
  ((transactions >= $1)) || { sleep 2 && false; }
}
await_transactions() { count_transactions && wait_until 600 has_made $((transactions + 150)); }
# A donor that was slow to answer at the start may hold nothing, and its loss would then prove nothing.
fullest_donor() {
  local url i
  url=$("$FARHEAP" status --json "$SWAP_PID" |
    jq -r '.servers | map(select(.state == "up" and .stored_bytes > 0)) | max_by(.stored_bytes).url')
  for i in "${!DONOR_URLS[@]}"; do [[ ${DONOR_URLS[i]} != "$url" ]] || { echo "$i" && return; }; done
  fail "no donor holds pages"
}
await_transactions
killed=$(fullest_donor)
kill -KILL "${DONOR_PIDS[killed]}"
await_transactions
wait_until 600 swap_has '.pages_repaired > 0 and .pages_degraded == 0'
drained=$(fullest_donor)
"$FARHEAP" drain "${DONOR_URLS[drained]}"
stop_memserver "${DONOR_PIDS[drained]}"
await_transactions
kill "$load" || fail "pgbench has failed"

[[ $(query 'select count(distinct sum) from (select sum(abalance) from pgbench_accounts
  union all select sum(tbalance) from pgbench_tellers union all select sum(bbalance) from pgbench_branches
  union all select sum(delta) from pgbench_history) sums') == 1 ]] || fail "the balances differ"
"$programs/pg_amcheck" --heapallindexed --table 'pgbench_*' || fail "amcheck has found damage"
swap_has '.pages_fetched > 10000 and .loss == null' || fail "too few pages came back, or some were lost"
grep -qx 'oom_kill 0' /sys/fs/cgroup/database/memory.events || fail "the OOM killer ran"
echo max >/sys/fs/cgroup/database/memory.max
stop_swap
kill -INT "$database"
wait "$database"
"${owner[@]}" "$programs/pg_checksums" --check
