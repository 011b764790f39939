#!/usr/bin/env bash
# Real programs give their native results over RDMA. Their heaps are small, to suit an emulated machine.
# Run through tests/support/over.
source tests/support/harness.sh
require_programs sort sqlite3 /usr/bin/python3

check() {
  local native far
  native=$("$@" | cksum)
  far=$("$FARHEAP" run --local 6M --stats "$SCRATCH/stats" "${RUN_FLAGS[@]}" -- "$@" | cksum)
  [[ $far == "$native" ]] || fail "$1 gave another result"
  require_paging "$SCRATCH/stats"
  echo "PASS $1: $(statistic "$SCRATCH/stats" pages_fetched) pages fetched, $SECONDS s so far"
  rm "$SCRATCH/stats"
}

head -c 9M /dev/urandom | base64 -w 2000 >"$SCRATCH/lines"
LC_ALL=C check sort --buffer-size=64M "$SCRATCH/lines"

check sqlite3 :memory: "
  CREATE TABLE notes AS SELECT value AS id, printf('%d %.1900c', value * 7919 % 6007, 'x') AS body
    FROM generate_series(1, 6000);
  UPDATE notes SET body = id || body WHERE id % 5 = 0;
  SELECT body FROM notes"

check /usr/bin/python3 -IS -c "
import os, zlib
table = {n: n.to_bytes(4, 'little') * 500 for n in range(6000)}
def show(): print(zlib.crc32(b''.join(table[n][-8:] for n in table)), flush=True)
if os.fork() == 0:
    show()
    os._exit(0)
assert os.wait()[1] == 0
show()"
