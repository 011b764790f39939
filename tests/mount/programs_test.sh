#!/usr/bin/env bash
# Real programs on a mount. Usage: programs_test.sh shm|killed|rdma
# "killed" loses one of three servers under copies=2 while fio writes. "rdma" uses less data, for the VM.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh
require_programs fio git sqlite3 fusermount3
[[ -w /dev/fuse ]] || skip "this user may not use FUSE"

mode=$1 far=$SCRATCH/far tree=/usr/include mib=16 rows=50000 flags=()
case $mode in
  shm) urls=("shm://$SCRATCH/server") ;;
  killed) urls=(tcp://127.0.0.1:0{,,}) flags=(--redundancy copies=2) ;;
  rdma)
    [[ -n ${FARHEAP_TEST_RDMA_ADDRESS-} ]] || skip "no RDMA device is named by FARHEAP_TEST_RDMA_ADDRESS"
    urls=("rdma://$FARHEAP_TEST_RDMA_ADDRESS:0") tree=/usr/include/rdma mib=1 rows=2000
    ;;
esac
capacity_mib=$(($(du -sm "$tree" | cut -f1) * 3 / 2 + 8 * mib + 64))
for url in "${urls[@]}"; do
  start_memserver "$url" --capacity "${capacity_mib}M" --insecure
  flags+=(--server "$MEMSERVER_URL")
done
mkdir "$far"
"$FARHEAP" mount "$far" --foreground "${flags[@]}" &
daemon=$!
trap 'cd /; fusermount3 -quz "$far" || true; jobs -p | xargs -r kill -KILL || true; disown -a; rm -rf "$SCRATCH"' EXIT
wait_until 60 mountpoint -q "$far"
cd "$far"

figure() { "$FARHEAP" status --json "$daemon" | grep -oP "\"$1\":\\K\\d+"; }
has_written() { (($(figure pages_written) > $1)); }
# Makes the next read come from the servers. fio drops its own files.
forget() {
  find "$@" -type f -print0 | /usr/bin/python3 -c 'import os, sys
for path in sys.stdin.buffer.read().split(b"\0")[:-1]:
    with open(path) as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)'
}

cp -a "$tree" copy
before=$(figure pages_written)
fio --output="$SCRATCH/fio" --size="${mib}M" --rw=randwrite --verify=crc32c --verify_fatal=1 --verify_state_save=0 \
  --name=unaligned --bsrange=700-70000 --bs_unaligned --fsync=32 --numjobs=2 \
  --name=mapped --ioengine=mmap --bs=4k \
  --name=direct --ioengine=libaio --direct=1 --iodepth=16 --bs=6000 &
fio=$!
if [[ $mode == killed ]]; then
  wait_until 60 has_written $((before + 1000))
  kill -KILL "$MEMSERVER_PID"
fi
wait "$fio" || fail "fio: $(<"$SCRATCH/fio")"
rm unaligned.* mapped.* direct.*

forget copy
diff -r --no-dereference "$tree" copy || fail "the copy of $tree differs"

export GIT_CONFIG_GLOBAL=/dev/null
git init -q repository
cp -a /usr/include/rdma repository/
git -C repository add .
git -C repository -c user.name=test -c user.email=test@example.org commit -qm files
git -C repository gc -q
forget repository
git -C repository fsck --strict --no-progress || fail "git fsck"

sqlite3 database >/dev/null "pragma journal_mode = wal; create table t(n, text);
  insert into t select value, hex(randomblob(100)) from generate_series(1, $rows); create index by_text on t(text);
  delete from t where n % 2 = 1"
forget database
answer=$(sqlite3 database "pragma journal_mode; pragma integrity_check; select count(*) from t" | xargs)
[[ $answer == "wal ok $((rows / 2))" ]] || fail "SQLite says $answer"

lines=$((rows * 10)) before=$(figure pages_written)
seq "$lines" -1 1 | sort -n -S 256K -T . | cmp - <(seq "$lines") || fail "sort -T"
has_written "$before" || fail "sort wrote no temporary file"

(($(figure pages_fetched) > mib * 256)) || fail "too little came from the servers"
cd /
fusermount3 -u "$far"
wait "$daemon" || fail "the daemon exited with status $?"
